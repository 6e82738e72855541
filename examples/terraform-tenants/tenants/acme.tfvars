seats = 5

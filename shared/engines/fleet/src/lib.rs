//! Finds targets on AWS, and measures their free capacity.

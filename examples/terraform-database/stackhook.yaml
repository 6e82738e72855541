version: 1

stacks:
  db:
    terraform:
      dir: db
      version: 1.15.5
      vars:
        name: orders
        storage: 5
        password: ${{ secrets.ssm./stackhook/secrets/db-password }}

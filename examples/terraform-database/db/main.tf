# No backend: stackhook keeps the state. No region or credentials: they are the target's.
terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "name" {
  type = string
}

variable "storage" {
  description = "In GB"
  type        = number
}

variable "password" {
  type      = string
  sensitive = true
}

resource "aws_db_instance" "main" {
  identifier          = var.name
  engine              = "postgres"
  instance_class      = "db.t4g.micro"
  allocated_storage   = var.storage
  username            = "app"
  password            = var.password
  apply_immediately   = true
  skip_final_snapshot = true
}

output "address" {
  value = aws_db_instance.main.address
}

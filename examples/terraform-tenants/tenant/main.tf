variable "tenant" {
  type = string
}

variable "zone" {
  type = string
}

variable "seats" {
  type = number
}

module "name" {
  source = "../modules/name"
  label  = var.tenant
  zone   = var.zone
}

resource "terraform_data" "site" {
  input = { host = module.name.host, seats = var.seats }
}

output "host" {
  value = terraform_data.site.output.host
}

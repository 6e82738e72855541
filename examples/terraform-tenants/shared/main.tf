variable "zone" {
  type = string
}

resource "terraform_data" "zone" {
  input = var.zone
}

output "zone" {
  value = terraform_data.zone.output
}

variable "label" {
  type = string
}

variable "zone" {
  type = string
}

output "host" {
  value = "${lower(var.label)}.${var.zone}"
}

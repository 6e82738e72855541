variable "queue_arn" {
  type = string
}

# Stands for any resource that needs the queue. It needs no provider.
resource "terraform_data" "subscription" {
  input = "orders:${element(split(":", var.queue_arn), 5)}"
}

output "topic" {
  value = terraform_data.subscription.output
}

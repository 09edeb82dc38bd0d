# The provider watches each queue for 25 seconds, so nothing here depends on a queue's policy.

data "aws_caller_identity" "current" {}

resource "aws_sqs_queue" "subscribers" {
  for_each   = toset(["tofu-large-orders", "tofu-audit", "tofu-undelivered", "tofu-ledger.fifo"])
  name       = each.key
  fifo_queue = endswith(each.key, ".fifo")
}

resource "aws_sns_topic" "events" {
  name              = "tofu-events"
  display_name      = "Events"
  signature_version = 2
  tags              = { team = "shop", "cost centre" = "café 17" }
}

resource "aws_sns_topic_policy" "events" {
  arn = aws_sns_topic.events.arn
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "NeverDelete"
      Effect    = "Deny"
      Principal = "*"
      Action    = "sns:DeleteTopic"
      Resource  = aws_sns_topic.events.arn
    }]
  })
}

resource "aws_sns_topic_subscription" "large_orders" {
  topic_arn            = aws_sns_topic.events.arn
  protocol             = "sqs"
  endpoint             = aws_sqs_queue.subscribers["tofu-large-orders"].arn
  raw_message_delivery = true
  filter_policy_scope  = "MessageBody"
  filter_policy        = jsonencode({ order = { total = [{ numeric = [">=", 100] }] } })
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.subscribers["tofu-undelivered"].arn
  })
}

resource "aws_sns_topic_subscription" "audit" {
  topic_arn = aws_sns_topic.events.arn
  protocol  = "sqs"
  endpoint  = aws_sqs_queue.subscribers["tofu-audit"].arn
}

resource "aws_sns_topic" "transfers" {
  name                        = "tofu-transfers.fifo"
  fifo_topic                  = true
  content_based_deduplication = true
}

resource "aws_sns_topic_subscription" "ledger" {
  topic_arn            = aws_sns_topic.transfers.arn
  protocol             = "sqs"
  endpoint             = aws_sqs_queue.subscribers["tofu-ledger.fifo"].arn
  raw_message_delivery = true
  filter_policy        = jsonencode({ currency = ["EUR"] })
}

output "account" {
  value = data.aws_caller_identity.current.account_id
}

output "events" {
  value = aws_sns_topic.events.arn
}

output "transfers" {
  value = aws_sns_topic.transfers.arn
}

output "audit_subscription" {
  value = aws_sns_topic_subscription.audit.arn
}

output "subscribers" {
  value = { for name, queue in aws_sqs_queue.subscribers : trimprefix(name, "tofu-") => queue.url }
}

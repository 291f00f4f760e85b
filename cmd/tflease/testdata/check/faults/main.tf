# A lease that is healthy until a variable gives it a fault.
variable "lease" {
  type    = any
  default = {}
}
variable "renew" {
  type    = any
  default = {}
}
variable "close" {
  type    = any
  default = {}
}

ephemeral "fake_lease" "a" {
  name           = "a"
  portable       = true
  renew_after    = "1h"
  ttl            = try(var.lease.ttl, null)
  expires_after  = try(var.lease.expires_after, null)
  close_failures = try(var.lease.close_failures, null)
  on_renew       = try(var.lease.on_renew, null)
  on_close       = try(var.lease.on_close, null)

  renew {
    rotate         = true
    delay          = try(var.renew.delay, null)
    outcome        = try(var.renew.outcome, null)
    message        = try(var.renew.message, null)
    ignore_context = try(var.renew.ignore_context, null)
    final          = try(var.renew.final, null)
    renew_after    = try(var.renew.renew_after, null)
  }
  close {
    delay          = try(var.close.delay, null)
    outcome        = try(var.close.outcome, null)
    warning        = try(var.close.warning, null)
    ignore_context = try(var.close.ignore_context, null)
  }
}

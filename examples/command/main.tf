# A database login that is made through a tunnel, played by the bundled fake
# plugin. The login is renewed while the command runs, and closes first.

terraform {
  required_providers {
    fake = { source = "tflease/fake" }
  }
}

ephemeral "fake_lease" "tunnel" {
  name  = "tunnel"
  input = { host = "127.0.0.1", port = 15432 }
}

ephemeral "fake_lease" "login" {
  name        = "login"
  input       = ephemeral.fake_lease.tunnel.output
  renew_after = "200ms"
}

output "PGPASSWORD" {
  value     = ephemeral.fake_lease.login.secret
  ephemeral = true
}

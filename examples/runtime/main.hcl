provider "fake" {
  source = "terraform-provider-fake"
}

ephemeral "fake_lease" "tunnel" {
  name = "tunnel"
}

ephemeral "fake_lease" "login" {
  count       = 2
  name        = "login${count.index}"
  input       = ephemeral.fake_lease.tunnel.secret
  renew_after = "200ms"
}

# A job only waits, and fails if a lease that it uses is gone by then.
job "migrate" {
  duration = "1s"
  uses     = ephemeral.fake_lease.login[*].secret
}

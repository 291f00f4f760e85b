# A login, made through a tunnel. It must be closed first.
ephemeral "tunnel" "bastion" {
  host        = "db.internal"
  renew_every = "900ms"
}

ephemeral "login" "db" {
  host        = ephemeral.tunnel.bastion.id
  renew_every = "500ms"
}

# Its second renewal fails, before the job that needs it has run.
ephemeral "token" "cache" {
  host         = "cache.internal"
  renew_every  = "350ms"
  max_renewals = 1
}

# Its Close never returns.
ephemeral "tunnel" "metrics" {
  host          = "metrics.internal"
  hang_on_close = true
}

job "migrate" {
  uses  = [ephemeral.login.db.id, ephemeral.token.cache.id]
  takes = "1200ms"
}

job "verify" {
  uses  = [job.migrate, ephemeral.login.db.id, ephemeral.tunnel.metrics.id]
  takes = "400ms"
}

job "warm_cache" {
  uses  = [job.verify, ephemeral.token.cache.id]
  takes = "100ms"
}

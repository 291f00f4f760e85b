# A token that lasts three seconds and cannot be renewed. token.sh plays the
# command-line tool of the service that issues it.
ephemeral "tflease_command" "token" {
  open  = ["sh", "token.sh", "create"]
  close = ["sh", "token.sh", "revoke"]
  ttl   = "3s"
}

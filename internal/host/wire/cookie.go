package wire

// A plugin serves only if its host has set this environment variable to this
// value, which is the same for all providers and no secret.
const (
	CookieKey   = "TF_PLUGIN_MAGIC_COOKIE"
	CookieValue = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
)

package wire

import (
	"crypto/ecdh"
	"crypto/rand"
)

// Warm builds the table that the first use of P-521 needs, which takes longer
// than all the rest of a TLS handshake. Plugins' certificates are on that
// curve, so call it on a goroutine before the first plugin is ready.
func Warm() {
	_, _ = ecdh.P521().GenerateKey(rand.Reader) // If it fails, the handshake builds the table.
}

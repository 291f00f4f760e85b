package wire

import (
	"crypto/ecdh"
	"crypto/rand"
	"sync"
)

// Warm builds the table that the first use of P-521 needs, which takes longer
// than all the rest of a TLS handshake. Plugins' certificates are on that
// curve, so call it on a goroutine before the plugin is ready. A second call
// only waits for the first.
func Warm() { warm() }

var warm = sync.OnceFunc(func() {
	_, _ = ecdh.P521().GenerateKey(rand.Reader) // If it fails, the handshake builds the table.
})

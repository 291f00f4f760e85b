package provider

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
)

// terms reads what a lease's private data tells, and warns of what is malformed.
func (p *Provider) terms(private []byte) (terms wire.Terms, warnings hcl.Diagnostics) {
	terms, malformed := wire.ReadTerms(private)
	for _, key := range malformed {
		want := "a JSON string with an RFC 3339 time"
		switch key {
		case wire.LeaseIDKey:
			want = "a JSON string"
		case wire.NoCloseKey:
			want = "true or false"
		}
		warnings = append(warnings, warning(ephemeral.FaultProvider, "Provider told an invalid term of a lease",
			"In the private data from %s, %q is not the base64 of %s, so it is ignored. This is a bug in the provider.", p.name, key, want)...)
	}
	return terms, warnings
}

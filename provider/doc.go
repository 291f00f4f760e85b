// Package provider hosts Terraform and OpenTofu provider plugins, on protocols
// 5 and 6, for the sake of their ephemeral resources.
//
// [Start] runs a plugin and reads its schema. [Provider.Configure] makes it
// ready, and [Provider.Open] returns a lease for an [ephemeral.Resources] to
// renew and close. [Provider.Stop] ends the plugin and all that it started,
// within a bound, whatever it does. A program that calls [Guard] has its leases
// closed and its plugins stopped even when it is killed.
//
// # Configurations
//
// A configuration is an object, such as [hcldec.Decode] makes from
// [Schema.Spec]. One built by hand may leave out attributes and blocks that are
// not required, and [cty.NilVal] leaves out all of them. Marks are taken off on
// the way to the provider, and put back on the result. The [hcl.Body] beside a
// configuration is only where diagnostics point, and may be nil.
//
// # Expiry
//
// The plugin protocol has no field for a lease's expiry, so a provider may tell
// it in the private data of an Open or a Renew. That must be a JSON object whose
// key "tflease_expires_at" holds the base64 of a JSON string with an RFC 3339
// time, which is what terraform-plugin-framework makes of
//
//	resp.Private.SetKey(ctx, "tflease_expires_at", []byte(`"2030-01-02T03:04:05Z"`))
//
// # Diagnostics
//
// The Extra of every diagnostic is an [*ephemeral.DiagnosticExtra]. This package
// writes no values or private data into them, but passes on the provider's own
// diagnostics and panic text as they are.
package provider

import "github.com/tflease/tflease/internal/host/guardian"

// Guard turns on the guardian: a second process that closes the open leases,
// dependents first, and stops the providers if this one dies, even by SIGKILL
// and with an Open or a Renew in flight.
//
// Call it first in main, or in TestMain. The guardian is this same program,
// started again when a provider first needs it; there, Guard does the
// guardian's work and never returns, so whatever comes before it runs twice.
// Otherwise Guard returns at once, and a second call changes nothing.
//
// Without it, a host's death leaves its leases open. Its providers are still
// killed on Linux and Windows.
func Guard() { guardian.Main() }

// Package provider hosts Terraform and OpenTofu provider plugins, on protocols
// 5 and 6, for the sake of their ephemeral resources.
//
// [Start] runs a plugin. [Provider.Configure] makes it ready, and
// [Provider.Open] returns a lease for an [ephemeral.Resources] to renew and
// close. A runtime with gRPC stubs of its own uses [Provider.Conn] and
// [Provider.Adopt] in their place. A plugin that crashes is started afresh when
// it is next needed. [Provider.Stop] closes what is left and ends the plugin,
// and returns within a bound. A program that calls [Guard] has its leases closed
// and its plugins stopped even when it is killed.
//
// # Configurations
//
// A configuration is an object, such as [hcldec.Decode] makes from
// [Schema.Spec]. One built by hand may leave out attributes and blocks that are
// not required, and [cty.NilVal] leaves out all of them. Marks are taken off on
// the way to the provider, and put back on the result. The [hcl.Body] beside a
// configuration is only where diagnostics point, and may be nil.
//
// # Text
//
// go-cty puts every string in Unicode's composed form, NFC, so a password with a
// decomposed accent comes back as other bytes. [Provider.Open],
// [Provider.ReadDataSource] and [Provider.DecodeState] then warn, and name the
// attribute. A function cannot warn, so it fails.
//
// # Conventions
//
// The plugin protocol has no field for a lease's expiry, for the time to replace
// it, or for its identity. A provider may tell them in its private data, under
// the keys "tflease_expires_at", "tflease_replace_at" and "tflease_lease_id", as
// terraform-plugin-framework stores a JSON string:
//
//	resp.Private.SetKey(ctx, "tflease_expires_at", []byte(`"2030-01-02T03:04:05Z"`))
//
// If the latest private data has true under "tflease_no_close", the lease is
// closed without a call to the provider.
//
// A provider marks an error that another call cannot make good by ending the
// detail with the line "tflease: final".
//
// # Diagnostics
//
// The Extra of every diagnostic is an [*ephemeral.DiagnosticExtra]. This package
// writes no values or private data into them, but passes on the provider's own
// diagnostics and panic text as they are.
package provider

import (
	"os/exec"
	"time"

	"github.com/tflease/tflease/internal/host/guardian"
)

// Guard turns on the guardian: a second process that closes the open leases,
// dependents first, and stops the providers if this one dies, even by SIGKILL
// and with an Open or a Renew in flight. It also renews the leases while this
// process is suspended.
//
// Call it first in main, or in TestMain. The guardian is this same program,
// started again when a provider first needs it; there, Guard does the
// guardian's work and never returns, so whatever comes before it runs twice.
// Otherwise Guard returns at once, and a second call changes nothing.
//
// Without it, a host's death leaves its leases open. Its providers are still
// killed on Linux and Windows.
func Guard() { guardian.Main() }

// StartChild starts cmd as a child that uses the leases. If this process dies,
// the guardian ends the child and its descendants before it closes any lease,
// and renews the leases until then. It sends SIGTERM, and kills what is left
// after killAfter.
//
// Call wait in place of cmd.Wait, whose error it returns. The child's environment
// gains TFLEASE_COMMAND_ID, by which its descendants are recognised.
func StartChild(cmd *exec.Cmd, killAfter time.Duration) (wait func() error, err error) {
	_, release, err := guardian.StartCommand(cmd, killAfter)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer release()
		return cmd.Wait()
	}, nil
}

package fakeprovider

import (
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
)

// Requested reports whether this process was started as a plugin, so that a
// test binary can double as this one.
func Requested() bool { return os.Getenv("TF_PLUGIN_MAGIC_COOKIE") != "" }

// Serve is the plugin's main function. It returns when its host shuts it down,
// and exits the process on an error. It reads these variables:
//
//	FAKE_PROVIDER_PROTOCOL  5, or 6 (the default)
//	FAKE_PROVIDER_DEBUG     not empty to print TF_REATTACH_PROVIDERS and serve until SIGINT, on protocol 6
//	FAKE_PROVIDER_JOURNAL   the journal, unless the configuration names one
//	FAKE_PROVIDER_SCHEMA    "optional" or "required": whether the schema call is, and to journal it
//	FAKE_PROVIDER_SHUTDOWN  "ignore" to stay running when told to exit
func Serve() {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "terraform-provider-fake:", err)
		os.Exit(1)
	}
	if os.Getenv("FAKE_PROVIDER_SHUTDOWN") == "ignore" {
		time.Sleep(stubbornness)
	}
}

func serve() error {
	const address = "registry.terraform.io/tflease/fake"
	version, ok := map[string]int{"": 6, "5": 5, "6": 6}[os.Getenv("FAKE_PROVIDER_PROTOCOL")]
	if !ok {
		return fmt.Errorf("FAKE_PROVIDER_PROTOCOL is %q, and must be 5 or 6", os.Getenv("FAKE_PROVIDER_PROTOCOL"))
	}
	s := newServer(version)
	if err := s.openJournal(os.Getenv("FAKE_PROVIDER_JOURNAL")); err != nil {
		return err
	}
	if version == 5 {
		return tf5server.Serve(address, func() tfprotov5.ProviderServer { return server5{six: s} })
	}
	var opts []tf6server.ServeOpt
	if os.Getenv("FAKE_PROVIDER_DEBUG") != "" {
		opts = append(opts, tf6server.WithManagedDebug())
	}
	return tf6server.Serve(address, func() tfprotov6.ProviderServer { return s }, opts...)
}

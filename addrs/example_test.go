package addrs_test

import (
	"fmt"

	"github.com/tflease/tflease/addrs"
)

func Example() {
	token := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "vault_token", Name: "app"}
	module := addrs.RootModuleInstance.Child("db", addrs.StringKey("eu"))
	built := token.Instance(addrs.IntKey(0)).Absolute(module)

	parsed, diags := addrs.ParseAbsResourceInstance(`module.db["eu"].ephemeral.vault_token.app[0]`)
	fmt.Println(parsed == built, diags.HasErrors())
	fmt.Println(built.ConfigResource())
	// Output:
	// true false
	// module.db.ephemeral.vault_token.app
}

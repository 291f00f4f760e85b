package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// valueFlag captures one of Terraform's flags that change what an expression
// gives, and the word that is its value.
var valueFlag = regexp.MustCompile(`(?:^|\s)['"]?--?(var-file|var|state)['"]?(?:=|\s+)((?:'[^']*'|"[^"]*"|\S)+)`)

// checkCLIArgs warns of the flags that Terraform would take from the environment
// and tflease does not, unless the same ones are among given.
func checkCLIArgs(where discover.Config, given []VarArg) (diags hcl.Diagnostics) {
	unquote := strings.NewReplacer(`'`, "", `"`, "").Replace
	for _, name := range []string{"TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"} {
		for _, match := range valueFlag.FindAllStringSubmatch(where.Getenv(name), -1) {
			flag, value := match[1], unquote(match[2])
			if slices.ContainsFunc(given, func(arg VarArg) bool { return unquote(arg.Text) == value }) {
				continue
			}
			diags = append(diags, diag.Warningf(nil, name+" is ignored",
				"%s has a -%s flag. Terraform would apply it and tflease does not, so values may differ. Give the flag to tflease too.", name, flag)...)
			break
		}
	}
	return diags
}

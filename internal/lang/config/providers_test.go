package config

import (
	"strings"
	"testing"
)

func requires(entries string) string {
	return "terraform {\nrequired_providers {\n" + entries + "\n}\n}\n"
}

func TestResolveProvider(t *testing.T) {
	t.Parallel()
	tree := mustRead(t, files{
		"main.tf": requires(`
hv     = { source = "registry.terraform.io/HashiCorp/vault", version = ">= 4" }
twin   = { source = "hashicorp/vault" }
broken = { source = "a/b/c/d" }`) + `
provider "hv" { address = 1 }
provider "twin" { address = 2 }
provider "hv" {
  alias   = "eu"
  address = 3
}
` + call("plain", "./plain") + call("passed", "./plain", "providers = { mine = hv.eu, mine.us = twin }") +
			call("own", "./own") + call("empty", "./empty", "count = 2") + call("proxy", "./empty", "providers = { vault = hv.eu }"),
		"plain/main.tf": requires(`mine = { source = "hashicorp/vault", version = "< 6" }`+"\n"+`hv = { source = "acme/vault" }`) + call("leaf", "../leaf"),
		"own/main.tf":   "provider \"vault\" {\nversion = \"!= 5.1\"\n}\n" + call("leaf", "../leaf"),
		"empty/main.tf": `provider "vault" {}`,
		"leaf/main.tf":  "",
	})
	wantText(t, faults(tree), "")
	for _, tt := range []struct{ module, ref, want string }{
		{"", "vault", "provider.hv"},
		{"", "twin", "provider.twin"},
		{"", "vault.eu", "provider.hv.eu"},
		{"", "random", "provider.random"},
		{"", "hv.ue", `Did you mean "hv.eu"?`},
		{"", "broken", "Invalid provider source"},
		{"plain", "mine", "provider.hv"},
		{"plain", "hv", "provider.vault"},
		{"plain", "mine.eu", "inherits no alias"},
		{"plain leaf", "vault", "provider.hv"},
		{"passed", "mine.us", "provider.twin"},
		{"passed leaf", "vault", "provider.hv.eu"},
		{"own leaf", "vault", "module.own.provider.vault"},
		{"empty", "vault", "module.empty.provider.vault"},
		{"proxy", "vault", "provider.hv.eu"},
	} {
		in := tree
		for name := range strings.FieldsSeq(tt.module) {
			in = in.Children[name]
		}
		name, alias, _ := strings.Cut(tt.ref, ".")
		got, diags := in.ResolveProvider(ProviderRef{ProviderName: ProviderName{name, alias}})
		if diags.HasErrors() {
			wantText(t, text(diags), tt.want)
		} else if got.String() != tt.want || got.In.Call != nil && got.In.Call.Count != nil {
			t.Errorf("%s in %q is %s, evaluated in %s; want %s", tt.ref, tt.module, got, got.In.Path, tt.want)
		}
	}

	source, _ := tree.ProviderSource("vault")
	var versions []string
	for _, v := range tree.Versions(source) {
		versions = append(versions, v.Text)
	}
	if got := source.String() + " " + strings.Join(versions, ", "); got != "registry.terraform.io/hashicorp/vault >= 4, != 5.1, < 6" {
		t.Errorf("got %s", got)
	}
	if source, _ := tree.ProviderSource("terraform"); source != BuiltIn {
		t.Errorf("terraform is %s", source)
	}
}

package run

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/leaf/tfenv"
)

// vaultSettings are the arguments of hashicorp/vault, and the environment that
// it takes their defaults from.
type vaultSettings struct {
	args    cty.Value
	environ []string
}

func (a *vaultAdapter) settings(args cty.Value) vaultSettings {
	args, _ = args.UnmarkDeep()
	return vaultSettings{args, a.engine.req.Environ}
}

func (s vaultSettings) variable(name string) string { return tfenv.Get(s.environ, name) }

func (s vaultSettings) text(argument, variable string) string {
	return cmp.Or(textOf(plainAttribute(s.args, argument)), s.variable(variable))
}

func (s vaultSettings) flag(argument, variable string) bool {
	set, _ := strconv.ParseBool(s.text(argument, variable))
	return set
}

// address follows Vault's client, which prefers an Agent to any other address.
func (s vaultSettings) address() string {
	return cmp.Or(s.variable("VAULT_AGENT_ADDR"), s.text("address", "VAULT_ADDR"))
}

func (s vaultSettings) namespace() string { return s.text("namespace", "VAULT_NAMESPACE") }

// nested gives the first nested block of a type, or null.
func (s vaultSettings) nested(name string) cty.Value {
	if blocks := plainAttribute(s.args, name); !blocks.IsNull() && blocks.CanIterateElements() && blocks.LengthInt() > 0 {
		return blocks.AsValueSlice()[0]
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// obstacle says what keeps the built-in provider from acting for this one, or is empty.
func (s vaultSettings) obstacle() string {
	for _, name := range slices.Sorted(maps.Keys(s.args.Type().AttributeTypes())) {
		if strings.HasPrefix(name, "auth_login") && !s.nested(name).IsNull() {
			return "logs in with " + name + ", so it has a token that tflease never sees"
		}
	}
	switch {
	case !s.nested("headers").IsNull():
		return "has headers, which tflease can send only if they are in VAULT_HEADERS"
	case s.text("token", "VAULT_TOKEN") == "" && s.variable("BAO_TOKEN") != "":
		return "asks the token helper, where tflease would take BAO_TOKEN"
	}
	return ""
}

// block gives the arguments of a tflease_vault_secret that reaches the same
// server with the same token. It names what it can, since the built-in provider
// would prefer OpenBao's variables. Without write, the path is read.
func (s vaultSettings) block(path, namespace string, write map[string]cty.Value) cty.Value {
	args := map[string]cty.Value{
		"path": cty.StringVal(path), "address": cty.StringVal(s.address()), "namespace": cty.StringVal(namespace),
		"skip_tls_verify": cty.BoolVal(s.flag("skip_tls_verify", "VAULT_SKIP_VERIFY")),
	}
	if write != nil {
		args["write"] = cty.ObjectVal(write)
	}
	client := vaultSettings{s.nested("client_auth"), s.environ}
	for name, text := range map[string]string{
		"token":            s.text("token", "VAULT_TOKEN"),
		"ca_cert_file":     s.text("ca_cert_file", "VAULT_CACERT"),
		"ca_cert_dir":      s.text("ca_cert_dir", "VAULT_CAPATH"),
		"tls_server_name":  s.text("tls_server_name", "VAULT_TLS_SERVER_NAME"),
		"client_cert_file": client.text("cert_file", "VAULT_CLIENT_CERT"),
		"client_key_file":  client.text("key_file", "VAULT_CLIENT_KEY"),
	} {
		if text != "" {
			args[name] = cty.StringVal(text)
		}
	}
	return cty.ObjectVal(args)
}

// plainAttribute gives an attribute without its marks, or null if there is no known one.
func plainAttribute(object cty.Value, name string) cty.Value {
	object, _ = object.Unmark()
	if object.IsKnown() && !object.IsNull() && object.Type().IsObjectType() && object.Type().HasAttribute(name) {
		if attribute, _ := object.GetAttr(name).Unmark(); attribute.IsKnown() {
			return attribute
		}
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// textOf gives a string, number or bool as text, and anything else as "".
func textOf(plain cty.Value) string {
	text, err := convert.Convert(plain, cty.String)
	if err != nil || text.IsNull() {
		return ""
	}
	return text.AsString()
}

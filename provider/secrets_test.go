package provider

import (
	"slices"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestSecretsOfConfiguration(t *testing.T) {
	login := &Schema{Attributes: map[string]*Attribute{
		"user":     {Type: cty.String, Optional: true},
		"password": {Type: cty.String, Optional: true, Sensitive: true},
	}}
	schema := &Schema{
		Attributes: map[string]*Attribute{"pins": {Type: cty.List(cty.Number), Optional: true}},
		Blocks:     map[string]*Nested{"login": {Nesting: NestingList, Schema: login}},
	}
	c := mustPass(newConfiguration(schema, cty.ObjectVal(members{
		"pins":  cty.ListVal([]cty.Value{cty.NumberIntVal(1111), cty.NumberIntVal(2222).Mark(Ephemeral)}),
		"login": cty.ListVal([]cty.Value{cty.ObjectVal(members{"user": cty.StringVal("admin"), "password": cty.StringVal("hunter2")})}),
	})))
	if got := c.secrets(); !slices.Equal(got, []string{"2222", "hunter2"}) {
		t.Errorf("the secrets are %q", got)
	}
}

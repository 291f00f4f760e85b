package fakeprovider

import (
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

type (
	attributes = []*tfprotov6.SchemaAttribute
	blocks     = []*tfprotov6.SchemaNestedBlock
)

func optional(name string, ty tftypes.Type, description string) *tfprotov6.SchemaAttribute {
	return &tfprotov6.SchemaAttribute{Name: name, Type: ty, Optional: true, Description: description}
}

func computed(name string, ty tftypes.Type, description string) *tfprotov6.SchemaAttribute {
	return &tfprotov6.SchemaAttribute{Name: name, Type: ty, Computed: true, Description: description}
}

func sensitive(a *tfprotov6.SchemaAttribute) *tfprotov6.SchemaAttribute {
	a.Sensitive = true
	return a
}

func block(name string, nesting tfprotov6.SchemaNestedBlockNestingMode, members attributes) *tfprotov6.SchemaNestedBlock {
	return &tfprotov6.SchemaNestedBlock{TypeName: name, Nesting: nesting, Block: &tfprotov6.SchemaBlock{Attributes: members}}
}

func providerSchema() *tfprotov6.SchemaBlock {
	return &tfprotov6.SchemaBlock{Attributes: attributes{
		optional("journal", tftypes.String, "A file to append each call to."),
		optional("label", tftypes.String, "The name on the journal's configure line."),
		sensitive(optional("token", tftypes.String, "Comes back as provider_token.")),
		optional("fail", tftypes.String, "Makes Configure fail with this message."),
		optional("throttle", tftypes.Number, "Close calls beyond this many at once get a 429."),
		optional("queue", tftypes.Bool, "Makes Close calls wait, and go one at a time."),
	}}
}

// echoed are the attributes that fake_lease and fake_echo share.
func echoed() attributes {
	return attributes{
		optional("name", tftypes.String, `The name in the journal. "invalid" fails validation.`),
		optional("input", tftypes.DynamicPseudoType, "Any value."),
		computed("output", tftypes.DynamicPseudoType, "The input."),
		sensitive(computed("secret", tftypes.String, `"secret-" and the name.`)),
		sensitive(computed("provider_token", tftypes.String, "The provider's token.")),
	}
}

func echoSchema() *tfprotov6.SchemaBlock {
	return &tfprotov6.SchemaBlock{Description: "Returns its input.", Attributes: append(echoed(),
		optional("delay", tftypes.String, "How long reading takes."),
		optional("fail", tftypes.String, "Makes reading fail with this message."),
		computed("terraform_version", tftypes.String, "The version that the provider was told."),
	)}
}

func leaseSchema() *tfprotov6.SchemaBlock {
	step := attributes{
		optional("delay", tftypes.String, "How long the call takes."),
		optional("outcome", tftypes.String, `"fail", "hang" or "panic". By default the call succeeds.`),
		optional("message", tftypes.String, "The text of the error or panic."),
		optional("final", tftypes.Bool, "Marks a failure final. A Renew that succeeds asks for no other."),
		optional("warning", tftypes.String, "A warning to return."),
		optional("ignore_context", tftypes.Bool, "Makes a delay or hang outlast the call's cancellation."),
	}
	renewStep := append(attributes{
		optional("rotate", tftypes.Bool, "Returns new private data."),
		optional("renew_after", tftypes.String, "Stands in for the lease's, after this call."),
	}, step...)
	const effects = `: "gate", "freeze", "exit", "catch_sigterm", "flood", "notice", "child", "setsid_child" or "bare_child".`
	return &tfprotov6.SchemaBlock{
		Description: "A lease that follows a script.",
		Attributes: append(echoed(),
			optional("renew_after", tftypes.String, "The time until each renewal. A negative one is always past."),
			optional("ttl", tftypes.String, "A renewal that comes later than this fails."),
			optional("expires_after", tftypes.String, "The expiry to tell tflease, from Open and from each Renew that is not final."),
			optional("replace_after", tftypes.String, "The time to tell tflease to replace the lease at, from Open."),
			optional("lease_id", tftypes.String, "The lease ID to tell tflease."),
			optional("portable", tftypes.Bool, "Lets another process renew and close the lease, with no script."),
			optional("close_failures", tftypes.Number, "How many Close calls get a 503 before one is let through."),
			optional("result", tftypes.String, `A bad answer to Open: "null", "unknown", "wrong_type", "garbage", "changed" or "deferred".`),
			optional("on_open", tftypes.String, "What the process does on Open"+effects),
			optional("on_renew", tftypes.String, "What the process does on Renew"+effects),
			optional("on_close", tftypes.String, "What the process does on Close"+effects),
			computed("id", tftypes.String, "The lease's number."),
			computed("pid", tftypes.Number, "The provider's process ID."),
		),
		BlockTypes: blocks{
			block("open", tfprotov6.SchemaNestedBlockNestingModeSingle, step),
			block("renew", tfprotov6.SchemaNestedBlockNestingModeList, renewStep),
			block("close", tfprotov6.SchemaNestedBlockNestingModeSingle, step),
		},
	}
}

// nestedSchema has every nesting mode that the protocol version allows.
func nestedSchema(version int) *tfprotov6.SchemaBlock {
	members := attributes{optional("a", tftypes.String, ""), optional("b", tftypes.Number, "")}
	dynamic := attributes{optional("value", tftypes.DynamicPseudoType, "")}
	schema := &tfprotov6.SchemaBlock{Description: "Returns its configuration.", BlockTypes: blocks{
		block("single", tfprotov6.SchemaNestedBlockNestingModeSingle, members),
		block("list", tfprotov6.SchemaNestedBlockNestingModeList, members),
		block("set", tfprotov6.SchemaNestedBlockNestingModeSet, members),
		block("map", tfprotov6.SchemaNestedBlockNestingModeMap, members),
		block("group", tfprotov6.SchemaNestedBlockNestingModeGroup, members),
		block("dynamic_list", tfprotov6.SchemaNestedBlockNestingModeList, dynamic),
		block("dynamic_map", tfprotov6.SchemaNestedBlockNestingModeMap, dynamic),
	}}
	if version == 5 {
		return schema
	}
	for name, nesting := range map[string]tfprotov6.SchemaObjectNestingMode{
		"single_attr": tfprotov6.SchemaObjectNestingModeSingle,
		"list_attr":   tfprotov6.SchemaObjectNestingModeList,
		"set_attr":    tfprotov6.SchemaObjectNestingModeSet,
		"map_attr":    tfprotov6.SchemaObjectNestingModeMap,
	} {
		schema.Attributes = append(schema.Attributes, &tfprotov6.SchemaAttribute{
			Name: name, Optional: true, NestedType: &tfprotov6.SchemaObject{Nesting: nesting, Attributes: members},
		})
	}
	return schema
}

// nestedType corrects ValueType: hosts send blocks that may differ in type as
// one dynamic value.
func nestedType(version int) tftypes.Type {
	ty := nestedSchema(version).ValueType().(tftypes.Object)
	ty.AttributeTypes["dynamic_list"] = tftypes.DynamicPseudoType
	ty.AttributeTypes["dynamic_map"] = tftypes.DynamicPseudoType
	return ty
}

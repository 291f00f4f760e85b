package provider

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/settings"
)

type members = map[string]cty.Value

func TestNesting(t *testing.T) {
	const blocks = `
		single { a = "one" }
		list { a = "x" }
		list { b = 0.1 }
		set { b = "2" }
		map "k" { a = "v" }
		group { b = 3 }
		dynamic_list { value = "text" }
		dynamic_list { value = [1, { deep = true }] }
		dynamic_map "k" { value = 5 }
	`
	const attributes = `
		single_attr = { a = "one" }
		list_attr   = [{ a = "x" }, { b = 2 }]
		set_attr    = [{ b = 2 }]
		map_attr    = { k = { a = "v" } }
	`
	pair := func(a, b cty.Value) cty.Value { return cty.ObjectVal(members{"a": a, "b": b}) }
	noA, noB := cty.NullVal(cty.String), cty.NullVal(cty.Number)
	pairType := pair(noA, noB).Type()
	holding := func(v cty.Value) cty.Value { return cty.ObjectVal(members{"value": v}) }

	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol)
		schema := mustPass(f.EphemeralResourceSchema("fake_nested"))
		checkSchema(t, schema)
		src, full, empty := blocks, members{
			"single":       pair(cty.StringVal("one"), noB),
			"list":         cty.ListVal([]cty.Value{pair(cty.StringVal("x"), noB), pair(noA, cty.MustParseNumberVal("0.1"))}),
			"set":          cty.SetVal([]cty.Value{pair(noA, cty.NumberIntVal(2))}),
			"map":          cty.MapVal(members{"k": pair(cty.StringVal("v"), noB)}),
			"group":        pair(noA, cty.NumberIntVal(3)),
			"dynamic_list": cty.TupleVal([]cty.Value{holding(cty.StringVal("text")), holding(cty.TupleVal([]cty.Value{cty.NumberIntVal(1), cty.ObjectVal(members{"deep": cty.True})}))}),
			"dynamic_map":  cty.ObjectVal(members{"k": holding(cty.NumberIntVal(5))}),
		}, members{
			"single": cty.NullVal(pairType), "list": cty.ListValEmpty(pairType), "set": cty.SetValEmpty(pairType),
			"map": cty.MapValEmpty(pairType), "group": pair(noA, noB),
			"dynamic_list": cty.EmptyTupleVal, "dynamic_map": cty.EmptyObjectVal,
		}
		if protocol == 6 {
			src += attributes
			full["single_attr"], full["set_attr"], full["map_attr"] = full["single"], full["set"], full["map"]
			full["list_attr"] = cty.ListVal([]cty.Value{pair(cty.StringVal("x"), noB), pair(noA, cty.NumberIntVal(2))})
			for _, mode := range []string{"single", "list", "set", "map"} {
				empty[mode+"_attr"] = cty.NullVal(empty[mode].Type())
			}
		}
		for name, test := range map[string]struct {
			config cty.Value
			want   members
		}{
			"full":    {mustPass(hcldec.Decode(parseBody(src), schema.Spec(), nil)), full},
			"empty":   {mustPass(hcldec.Decode(parseBody(""), schema.Spec(), nil)), empty},
			"omitted": {cty.NilVal, empty},
		} {
			reg, diags := f.Open(t.Context(), OpenRequest{Addr: mustPass(addrs.ParseAbsResourceInstance("ephemeral.fake_nested.x")), Config: test.config})
			wantNone(t, diags)
			if want := cty.ObjectVal(test.want).Mark(Ephemeral); !reg.Value.RawEquals(want) {
				t.Errorf("%s:\n got %#v\nwant %#v", name, reg.Value, want)
			}
		}
	})
}

func TestConfigurations(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		ctx := t.Context()
		f := startUnconfigured(t, protocol)
		addr := mustPass(addrs.ParseAbsResourceInstance("ephemeral.fake_lease.x"))
		unknown := cty.ObjectVal(members{"name": cty.UnknownVal(cty.String), "renew": cty.DynamicVal})

		wantNone(t, f.ValidateConfig(ctx, cty.ObjectVal(members{"token": cty.DynamicVal}), nil))
		wantNone(t, f.ValidateEphemeralResource(ctx, "fake_lease", unknown, nil))
		wantError(t, f.ValidateDataSource(ctx, "fake_echo", cty.ObjectVal(members{"delay": cty.StringVal("soon")}), nil), ephemeral.FaultProvider, "Invalid delay")
		wantError(t, f.ValidateDataSource(ctx, "fake_ecko", cty.NilVal, nil), ephemeral.FaultMisuse, `Did you mean "fake_echo"?`)
		_, diags := f.Open(ctx, OpenRequest{Addr: addr})
		wantError(t, diags, ephemeral.FaultMisuse, "not configured")

		wantError(t, f.Configure(ctx, cty.ObjectVal(members{"fail": cty.StringVal("bad login")}), nil), ephemeral.FaultProvider, "bad login")
		wantNone(t, f.Configure(ctx, cty.ObjectVal(members{"token": cty.StringVal("t0ken").Mark(Ephemeral)}), nil))
		wantError(t, f.Configure(ctx, cty.NilVal, nil), ephemeral.FaultMisuse, "already configured")

		_, diags = f.Open(ctx, OpenRequest{})
		wantError(t, diags, ephemeral.FaultMisuse, "Not an ephemeral resource")
		for want, config := range map[string]cty.Value{
			`In "name": the value is not known yet`:  unknown,
			`Did you mean "name"?`:                   cty.ObjectVal(members{"names": cty.True}),
			`In "name": string required`:             cty.ObjectVal(members{"name": cty.EmptyObjectVal}),
			`In "renew": a list of objects`:          cty.ObjectVal(members{"renew": cty.True}),
			`In "renew.rotate": bool is required`:    cty.ObjectVal(members{"renew": cty.TupleVal([]cty.Value{cty.ObjectVal(members{"rotate": cty.StringVal("TRUE").Mark("m")})})}),
			"In the block: an object is required":    cty.True,
			"In the block: the value is not known y": cty.DynamicVal,
		} {
			_, diags := f.Open(ctx, OpenRequest{Addr: addr, Config: config})
			wantError(t, diags, ephemeral.FaultMisuse, want)
		}
		for range 2 { // A rejection is not remembered as a pass.
			_, diags = f.try(ctx, "x", "renew {}\nrenew {\ndelay = \"soon\"\n}")
			wantError(t, diags, ephemeral.FaultProvider, "Invalid delay")
			if at := diags[0].Subject; at == nil || at.Start.Line != 4 {
				t.Errorf("the error points at %v, want line 4", at)
			}
		}
		if opened := f.entries().Names("opening"); opened != nil {
			t.Errorf("opened %q", opened)
		}

		// Beyond gRPC's default limit of 4 MiB.
		input := cty.ObjectVal(members{"big": cty.StringVal(strings.Repeat("x", 9<<18)), "key": cty.StringVal("k").Mark("mine")})
		reg, diags := f.Open(ctx, OpenRequest{Addr: addr, Config: cty.ObjectVal(members{"input": input})})
		wantNone(t, diags)
		value, _ := reg.Value.Unmark()
		if !value.GetAttr("input").RawEquals(input) || value.GetAttr("provider_token").AsString() != "t0ken" {
			t.Error("the input lost its marks, or the provider its token")
		}

		result, diags := f.ReadDataSource(ctx, "fake_echo", cty.ObjectVal(members{"name": cty.StringVal("n").Mark("mine"), "input": cty.True}), nil)
		wantNone(t, diags)
		for name, want := range (members{"name": cty.StringVal("n").Mark("mine"), "output": cty.True, "secret": cty.StringVal("secret-n").Mark(Sensitive)}) {
			if got := result.GetAttr(name); !got.RawEquals(want) {
				t.Errorf("%s = %#v, want %#v", name, got, want)
			}
		}
		_, diags = f.ReadDataSource(ctx, "fake_echo", cty.ObjectVal(members{"fail": cty.StringVal("no data")}), nil)
		wantError(t, diags, ephemeral.FaultProvider, "no data")

		if _, err := grpc_health_v1.NewHealthClient(f.Conn()).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "plugin"}); err != nil {
			t.Errorf("a call of our own on Conn: %v", err)
		}
	})
}

func TestValidatingOpenIsNotValidatedFirst(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		for want, opt := range map[bool]Option{true: nil, false: func(o *settings.Provider) { o.ValidatingOpen = true }} {
			f := startFake(t, protocol, opt)
			wantNone(t, f.lease(t, "x", "").Impl.Close(t.Context(), nil))
			declared := mustPass(f.lookUp(t.Context(), ephemeralTypes, "fake_lease"))
			if validated := declared.lastValid.Load() != nil; validated != want {
				t.Errorf("validated is %t, want %t", validated, want)
			}
		}
	})
}

package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
)

// Functions returns the provider's functions by name, for an [hcl.EvalContext].
// Each call of one blocks on the provider, within ctx and the call timeout. The
// provider need not be configured. The arguments' marks go on the result, and
// an argument that is not wholly known gives an unknown result with no call.
//
// Where the function itself fails, the error has the provider's text, which may
// quote an argument. Any other failure, such as a crash, a timeout, an invalid
// answer or text that is not in NFC, is an error of type [hcl.Diagnostics].
func (p *Provider) Functions(ctx context.Context) map[string]function.Function {
	functions := p.schemasOrNone(ctx).functions
	all := make(map[string]function.Function, len(functions))
	for name, declared := range functions {
		spec, err := decodeFunction(declared)
		if err != nil {
			spec = failingFunction(invalidSchema(p.name, "the function "+name, err))
		} else {
			spec.Impl = func(args []cty.Value, result cty.Type) (cty.Value, error) {
				return p.callFunction(ctx, name, spec, args, result)
			}
		}
		all[name] = function.New(spec)
	}
	return all
}

func decodeFunction(from *wire.Function) (*function.Spec, error) {
	result, err := decodeType(from.GetReturn().GetType())
	if err != nil {
		return nil, fmt.Errorf("its result: %w", err)
	}
	spec := &function.Spec{Description: from.GetSummary(), Type: function.StaticReturnType(result)}
	for _, declared := range from.GetParameters() {
		param, err := decodeParameter(declared)
		if err != nil {
			return nil, err
		}
		spec.Params = append(spec.Params, *param)
	}
	if variadic := from.GetVariadicParameter(); variadic != nil {
		spec.VarParam, err = decodeParameter(variadic)
	}
	return spec, err
}

func decodeParameter(from *wire.Parameter) (*function.Parameter, error) {
	ty, err := decodeType(from.GetType())
	if err != nil {
		return nil, fmt.Errorf("parameter %q: %w", from.GetName(), err)
	}
	// Without AllowDynamicType, a null with no type would give an unknown result.
	return &function.Parameter{Name: from.GetName(), Type: ty, AllowNull: from.GetAllowNullValue(), AllowDynamicType: true}, nil
}

// failingFunction takes any arguments, and fails with diags.
func failingFunction(diags hcl.Diagnostics) *function.Spec {
	return &function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true},
		Type:     func([]cty.Value) (cty.Type, error) { return cty.NilType, diags },
	}
}

// A functionResponse has an error in place of the diagnostics that other responses have.
type functionResponse struct{ *wire.CallFunctionResponse }

func (functionResponse) GetDiagnostics() []*wire.Diagnostic { return nil }

func (p *Provider) callFunction(ctx context.Context, name string, spec *function.Spec, args []cty.Value, resultType cty.Type) (cty.Value, error) {
	if slices.ContainsFunc(args, func(arg cty.Value) bool { return !arg.IsWhollyKnown() }) {
		return cty.UnknownVal(resultType), nil
	}
	request := &wire.CallFunctionRequest{Name: name}
	for i, arg := range args {
		param := spec.VarParam
		if i < len(spec.Params) {
			param = &spec.Params[i]
		}
		encoded, err := msgpack.Marshal(arg, param.Type)
		if err != nil {
			return cty.NilVal, function.NewArgErrorf(i, "this value cannot be sent to a provider")
		}
		request.Arguments = append(request.Arguments, &wire.DynamicValue{Msgpack: encoded})
	}

	response := functionResponse{new(wire.CallFunctionResponse)}
	if diags, _ := p.call(ctx, wire.CallFunction, request, response); diags.HasErrors() {
		return cty.NilVal, diags
	}
	if failure := response.GetError(); failure != nil {
		err := errors.New(failure.GetText())
		// HCL indexes its arguments with whatever number it is given.
		if i := failure.FunctionArgument; i != nil && 0 <= *i && *i < int64(len(args)) {
			err = function.NewArgError(int(*i), err)
		}
		return cty.NilVal, err
	}
	result, err := decodeValue(response.GetResult(), resultType)
	if err != nil {
		return cty.NilVal, fault(ephemeral.FaultProvider, "Provider returned an invalid result",
			"What %s returned for the function %s is not a known value of the declared type. This is a bug in the provider.", p.name, name)
	}
	if diags := p.checkFunctionText(name, response.GetResult()); diags != nil {
		return cty.NilVal, diags
	}
	return result, nil
}

package fakeprovider

import (
	"context"
	"errors"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

func functions() map[string]*tfprotov6.Function {
	text := func(name string) *tfprotov6.FunctionParameter {
		return &tfprotov6.FunctionParameter{Name: name, Type: tftypes.String}
	}
	declare := func(summary string, result tftypes.Type, params ...*tfprotov6.FunctionParameter) *tfprotov6.Function {
		return &tfprotov6.Function{Summary: summary, Parameters: params, Return: &tfprotov6.FunctionReturn{Type: result}}
	}
	join := declare("Joins the parts.", tftypes.String, text("separator"))
	join.VariadicParameter = text("parts")
	return map[string]*tfprotov6.Function{
		"echo": declare("Returns its argument.", tftypes.DynamicPseudoType,
			&tfprotov6.FunctionParameter{Name: "value", Type: tftypes.DynamicPseudoType, AllowNullValue: true}),
		"join":    join,
		"fail":    declare("Fails with the message.", tftypes.String, text("message")),
		"crash":   declare("Panics.", tftypes.String),
		"hang":    declare("Waits until the call is cancelled.", tftypes.String),
		"garbage": declare("Returns a list in place of a string.", tftypes.String),
	}
}

func (*server6) GetFunctions(context.Context, *tfprotov6.GetFunctionsRequest) (*tfprotov6.GetFunctionsResponse, error) {
	return &tfprotov6.GetFunctionsResponse{Functions: functions()}, nil
}

func (*server6) CallFunction(ctx context.Context, req *tfprotov6.CallFunctionRequest) (*tfprotov6.CallFunctionResponse, error) {
	switch req.Name {
	case "echo":
		return &tfprotov6.CallFunctionResponse{Result: req.Arguments[0]}, nil
	case "crash":
		panic("the function crashed")
	case "hang":
		<-ctx.Done()
		return nil, ctx.Err()
	case "garbage":
		return &tfprotov6.CallFunctionResponse{Result: &tfprotov6.DynamicValue{JSON: []byte(`["secret-garbage"]`)}}, nil
	}
	texts := make([]string, len(req.Arguments))
	for i, arg := range req.Arguments {
		value, err := arg.Unmarshal(tftypes.String)
		err = errors.Join(err, value.As(&texts[i]))
		if err != nil {
			return nil, err
		}
	}
	if req.Name == "fail" {
		return &tfprotov6.CallFunctionResponse{Error: &tfprotov6.FunctionError{Text: texts[0], FunctionArgument: new(int64(0))}}, nil
	}
	result, err := tfprotov6.NewDynamicValue(tftypes.String, tftypes.NewValue(tftypes.String, strings.Join(texts[1:], texts[0])))
	return &tfprotov6.CallFunctionResponse{Result: &result}, err
}

func functions5() map[string]*tfprotov5.Function {
	parameter5 := func(p *tfprotov6.FunctionParameter) *tfprotov5.FunctionParameter {
		return &tfprotov5.FunctionParameter{Name: p.Name, Type: p.Type, AllowNullValue: p.AllowNullValue}
	}
	all := map[string]*tfprotov5.Function{}
	for name, from := range functions() {
		to := &tfprotov5.Function{Summary: from.Summary, Return: (*tfprotov5.FunctionReturn)(from.Return)}
		for _, p := range from.Parameters {
			to.Parameters = append(to.Parameters, parameter5(p))
		}
		if from.VariadicParameter != nil {
			to.VariadicParameter = parameter5(from.VariadicParameter)
		}
		all[name] = to
	}
	return all
}

func (server5) GetFunctions(context.Context, *tfprotov5.GetFunctionsRequest) (*tfprotov5.GetFunctionsResponse, error) {
	return &tfprotov5.GetFunctionsResponse{Functions: functions5()}, nil
}

func (s server5) CallFunction(ctx context.Context, req *tfprotov5.CallFunctionRequest) (*tfprotov5.CallFunctionResponse, error) {
	call := &tfprotov6.CallFunctionRequest{Name: req.Name}
	for _, arg := range req.Arguments {
		call.Arguments = append(call.Arguments, (*tfprotov6.DynamicValue)(arg))
	}
	r, err := s.six.CallFunction(ctx, call)
	if err != nil {
		return nil, err
	}
	return &tfprotov5.CallFunctionResponse{Result: (*tfprotov5.DynamicValue)(r.Result), Error: (*tfprotov5.FunctionError)(r.Error)}, nil
}

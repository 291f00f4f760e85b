package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/tfenv"
)

// A record is what init noted of the backend.
type record struct {
	Type   string         `json:"type"`
	Config map[string]any `json:"config"` // every argument that the backend has, with -backend-config applied
	Hash   uint64         `json:"hash"`   // of the block as it was written
}

// readRecord gives one without a Type if init has noted no backend.
func (r *Reader) readRecord(ctx context.Context) (record, error) {
	var file struct {
		Backend record `json:"backend"`
	}
	path := filepath.Join(tfenv.DataDir(r.environ, r.root.Folder), "terraform.tfstate")
	data, err := r.readFile(ctx, path)
	if err == nil && len(data) > 0 {
		err = state.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return record{}, fmt.Errorf("the record of the backend in %s cannot be read: %w", path, err)
	}
	return file.Backend, nil
}

// rootBackend prefers init's record to the backend block, since only the record
// has what -backend-config added.
func (r *Reader) rootBackend(ctx context.Context) (location, error) {
	recorded, err := r.readRecord(ctx)
	if err != nil {
		return location{}, err
	}
	block, initialised := r.root.Backend, recorded.Type != ""
	b := location{typeName: "local", workspace: r.root.Workspace}
	if block != nil {
		b.typeName = block.Type
	}
	switch {
	case initialised && (block == nil || block.Type != recorded.Type):
		err = fmt.Errorf("the configuration no longer has the %s backend that it was initialised with: %s", recorded.Type, initAdvice)
	case initialised:
		b.arguments = recorded.Config
		// Any other is read by the tool in the root's folder, which makes this check itself.
		if b.typeName == "local" || r.cloudAsRemote(b).hostedName() != "" {
			err = r.checkUnchanged(recorded)
		}
	case block == nil || block.Type == "state_store": // Init records a state_store elsewhere, and only the tool reads it.
	case block.Type == "local":
		var written cty.Value
		written, err = r.writtenArguments()
		if err == nil {
			b.arguments, err = plainArguments(written)
		}
	default:
		err = fmt.Errorf("the %s backend is not initialised: %s, or give -state a file", block.Type, initAdvice)
	}
	return b, err
}

// checkUnchanged follows the tools' rule: the record holds if the block gives what
// it did at init, or if it now gives just what is recorded.
func (r *Reader) checkUnchanged(recorded record) error {
	written, err := r.writtenArguments()
	if err != nil {
		return err
	}
	arguments, err := plainArguments(written)
	if err != nil {
		return err
	}
	hash := cty.TupleVal([]cty.Value{cty.StringVal(recorded.Type), completed(written, recorded.Config)}).Hash()
	if uint32(hash) == uint32(recorded.Hash) || reflect.DeepEqual(withoutNulls(arguments), withoutNulls(recorded.Config)) {
		return nil
	}
	return fmt.Errorf("the arguments of the %s backend are not those that it was initialised with, so its state may be another environment's: "+
		"%s with -reconfigure and the same variables, or give -state a file", recorded.Type, initAdvice)
}

// writtenArguments evaluates the root's backend block.
func (r *Reader) writtenArguments() (cty.Value, error) {
	block := r.root.Backend
	arguments, err := r.evaluate(block.Arguments)
	if err == nil && block.Workspaces != nil {
		var workspaces map[string]cty.Value
		workspaces, err = r.evaluate(block.Workspaces)
		arguments["workspaces"] = cty.ObjectVal(workspaces)
	}
	return cty.ObjectVal(arguments), err
}

func (r *Reader) evaluate(attrs hcl.Attributes) (map[string]cty.Value, error) {
	values := map[string]cty.Value{}
	for name, attr := range attrs {
		v, diags := r.root.Constant(attr.Expr)
		if diags.HasErrors() {
			return nil, fmt.Errorf("the %s backend's %s is invalid: %w", r.root.Backend.Type, name, diags)
		}
		v, _ = v.UnmarkDeep()
		if text, err := convert.Convert(v, cty.String); err == nil { // as the backends that we evaluate take them
			v = text
		}
		values[name] = v
	}
	return values, nil
}

// completed gives an object a null for each argument that the backend has and it lacks.
func completed(object cty.Value, recorded map[string]any) cty.Value {
	all := map[string]cty.Value{}
	for name := range recorded {
		all[name] = cty.NullVal(cty.String)
	}
	for name, v := range object.AsValueMap() {
		if nested, ok := recorded[name].(map[string]any); ok && v.Type().IsObjectType() {
			v = completed(v, nested)
		}
		all[name] = v
	}
	return cty.ObjectVal(all)
}

func withoutNulls(arguments map[string]any) map[string]any {
	kept := map[string]any{}
	for name, value := range arguments {
		if nested, ok := value.(map[string]any); ok {
			kept[name] = withoutNulls(nested)
		} else if value != nil {
			kept[name] = value
		}
	}
	return kept
}

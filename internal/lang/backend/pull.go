package backend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/tflease/tflease/internal/lang/state"
)

// pullRoot has the user's tool read the backend that the root was initialised with.
// Only the tool that ran init accepts its record, and nothing need say which that
// was, so if one fails the other is tried.
func (r *Reader) pullRoot(ctx context.Context, b location) (*state.State, error) {
	if hosted := r.cloudAsRemote(b); hosted.hostedName() != "" {
		return r.pullPrivately(ctx, hosted, r.encryptionOfRoot(), b.String())
	}
	tools, err := r.findTools(b, r.encryptionOfRoot() != nil, b.String())
	if err != nil {
		return nil, err
	}
	s, err := r.pullRootWith(ctx, tools[0], b)
	if _, refused := errors.AsType[*exec.ExitError](err); !refused || len(tools) == 1 {
		return s, err
	}
	s, otherErr := r.pullRootWith(ctx, tools[1], b)
	if otherErr != nil {
		return nil, fmt.Errorf("%w\n\nWith %s instead, %w", err, filepath.Base(tools[1].path), otherErr)
	}
	return s, nil
}

func (r *Reader) pullRootWith(ctx context.Context, t *tool, b location) (*state.State, error) {
	// The tool has not seen our -var and -var-file.
	variables := hclwrite.NewEmptyFile()
	for name, v := range r.givenVariables(r.neededBy(t)) {
		variables.Body().SetAttributeValue(name, v)
		t.hide(v)
	}
	if text := variables.Bytes(); len(text) > 0 {
		dir, err := r.writePrivately(map[string][]byte{"given.tfvars": text})
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // It goes with the private folder.
		t.variableFlags = []string{"-var-file=" + filepath.Join(dir, "given.tfvars")}
	}
	return t.pull(ctx, b, b.String())
}

// neededBy returns what t evaluates in the root module before it reads a state.
func (r *Reader) neededBy(t *tool) (references []hcl.Traversal) {
	for name, variable := range r.root.Variables {
		if variable.Early {
			references = append(references, hcl.Traversal{hcl.TraverseRoot{Name: "var"}, hcl.TraverseAttr{Name: name}})
		}
	}
	if !t.isTofu {
		return references
	}
	return slices.Concat(references, r.backendReferences(), r.encryptionOfRoot().references())
}

func (r *Reader) backendReferences() (references []hcl.Traversal) {
	if b := r.root.Backend; b != nil {
		for _, attr := range slices.AppendSeq(slices.Collect(maps.Values(b.Arguments)), maps.Values(b.Workspaces)) {
			references = append(references, attr.Expr.Variables()...)
		}
	}
	return references
}

// pullPrivately reads a backend through a root module of our own, which has
// nothing but that backend. Its arguments are thus in no argument list.
func (r *Reader) pullPrivately(ctx context.Context, b location, keys *encryption, origin string) (*state.State, error) {
	b, err := b.listable()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", origin, err)
	}
	tools, err := r.findTools(b, keys != nil, origin)
	if err != nil {
		return nil, err
	}
	t := tools[0]
	files, err := r.encryptionFiles(keys, t)
	if err != nil {
		return nil, err
	}
	arguments := r.forPrivateRoot("", b.arguments, t.isTofu)
	files["backend.tf.json"], err = json.Marshal(map[string]any{"terraform": map[string]any{"backend": map[string]any{b.typeName: arguments}}})
	if err != nil {
		return nil, err
	}
	dir, err := r.writePrivately(files)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It goes with the private folder.

	// A version manager picks the tool by the working directory, so that stays the root's.
	t.globalFlags = []string{"-chdir=" + dir}
	t.environ = append(t.environ, "TF_DATA_DIR=.terraform", "TF_WORKSPACE="+b.workspace, "TF_ENCRYPTION="+keys.stateBlock())
	// init refuses a selected workspace that does not exist, before it touches any
	// state. It then records the backend, which is all that we need, and goes on to
	// install the providers that the state mentions. -plugin-dir makes that fail
	// rather than download them.
	_, err = t.run(ctx, "init", "-input=false", "-lock=false", "-get=false", "-plugin-dir=.")
	if _, unrecorded := os.Stat(filepath.Join(dir, ".terraform", "terraform.tfstate")); err != nil && unrecorded != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", origin, err)
	}
	return t.pull(ctx, b, origin)
}

// pull first checks that the workspace exists, since most backends create the
// one that they are asked to read.
func (t *tool) pull(ctx context.Context, b location, origin string) (s *state.State, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s cannot be read: %w", origin, err)
		}
	}()
	// The other backends always list the default workspace, or have no list at all.
	if b.workspace != defaultWorkspace || slices.Contains([]string{"cloud", "remote", "state_store"}, b.typeName) {
		var flags []string
		if t.isTofu { // Terraform takes no variables here.
			flags = t.variableFlags
		}
		list, err := t.run(ctx, "workspace list", flags...)
		if err != nil {
			return nil, err
		}
		isOurs := func(line string) bool { return strings.TrimSpace(strings.TrimPrefix(line, "* ")) == b.workspace }
		if !slices.ContainsFunc(strings.Split(string(list), "\n"), isOurs) {
			return nil, errors.New("it does not exist, and tflease does not create one")
		}
	}
	data, err := t.run(ctx, "state pull", t.variableFlags...)
	if err != nil {
		return nil, err
	}
	return state.ParsePulled(data, origin, t.reader.root.Changes)
}

// writePrivately puts files in a new folder, which the caller removes.
func (r *Reader) writePrivately(files map[string][]byte) (dir string, err error) {
	dir, err = r.privateDir()
	if err == nil {
		dir, err = os.MkdirTemp(dir, "state-")
	}
	if err != nil {
		return "", fmt.Errorf("a private folder cannot be made: %w", err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return "", errors.Join(fmt.Errorf("the private folder cannot be written: %w", err), os.RemoveAll(dir))
		}
	}
	return dir, nil
}

// pathArgument matches the names of the backends' arguments that may name a file.
var pathArgument = regexp.MustCompile(`(_files?|_paths?|^credentials|^custom_ca_bundle)$`)

var templateEscaper = strings.NewReplacer("${", "$${", "%{", "%%{")

// forPrivateRoot makes an argument mean in our root module what it does in the
// user's. OpenTofu takes the strings of a backend in JSON for templates, and
// Terraform does not.
func (r *Reader) forPrivateRoot(name string, value any, templates bool) any {
	switch value := value.(type) {
	case string:
		if pathArgument.MatchString(name) && value != "" && !filepath.IsAbs(value) {
			if _, err := os.Stat(filepath.Join(r.root.Folder, value)); err == nil {
				value = filepath.Join(r.root.Folder, value)
			}
		}
		if templates {
			return templateEscaper.Replace(value)
		}
		return value
	case []any:
		elements := make([]any, len(value))
		for i, element := range value {
			elements[i] = r.forPrivateRoot(name, element, templates)
		}
		return elements
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			members[name] = r.forPrivateRoot(name, member, templates)
		}
		maps.DeleteFunc(members, func(_ string, member any) bool { return member == nil })
		return members
	}
	return value
}

// referenceName returns the NAME of a reference such as var.NAME.
func referenceName(reference hcl.Traversal) string {
	if len(reference) < 2 {
		return ""
	}
	step, _ := reference[1].(hcl.TraverseAttr)
	return step.Name
}

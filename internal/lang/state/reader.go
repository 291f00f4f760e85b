package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

const (
	defaultWorkspace = "default"
	initAdvice       = "run `terraform init` or `tofu init`"
)

// Config says whose state to read.
type Config struct {
	Root    *config.Tree
	Environ []string // as from os.Environ, for terraform and tofu
	File    string   // in place of the root's backend; relative to the working directory

	// PrivateDir returns a folder for files that hold secrets, which is removed
	// however the run ends. It is called only if terraform or tofu needs such a file.
	PrivateDir func() (string, error)
}

// A Reader reads each state when it is first asked for, and keeps it in memory.
// It is safe for concurrent use.
type Reader struct {
	root       *config.Tree
	environ    []string
	file       string
	privateDir func() (string, error)

	maxSize int64
	timeout time.Duration // for one state, with all the commands that it takes

	states sync.Map // from a description of a state to a func() (*State, error)
}

// NewReader reads nothing yet.
func NewReader(c Config) *Reader {
	return &Reader{root: c.Root, environ: c.Environ, file: c.File, privateDir: c.PrivateDir, maxSize: 256 << 20, timeout: 5 * time.Minute}
}

// Root returns the root module's state. Where there is none, it is empty.
func (r *Reader) Root(ctx context.Context) (*State, hcl.Diagnostics) {
	s, err := r.once(ctx, "", r.readRoot)
	if err != nil {
		return nil, failure("Cannot read the state", err)
	}
	return s, nil
}

func (r *Reader) once(ctx context.Context, key string, read func(context.Context) (*State, error)) (*State, error) {
	load, _ := r.states.LoadOrStore(key, sync.OnceValues(func() (*State, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("timed out after %v", r.timeout))
		defer cancel()
		return read(ctx)
	}))
	return load.(func() (*State, error))()
}

// failure makes a sentence of an error that starts with a plain word.
func failure(summary string, err error) hcl.Diagnostics {
	text := strings.TrimSuffix(err.Error(), ".") + "."
	return diag.Errorf(nil, summary, "%s%s", strings.ToUpper(text[:1]), text[1:])
}

func (r *Reader) getenv(name string) string { return discover.Config{Environ: r.environ}.Getenv(name) }

func (r *Reader) readRoot(ctx context.Context) (*State, error) {
	if r.file != "" {
		return r.readStateFile(ctx, r.file, r.encryptionOfRoot())
	}
	b, err := r.rootBackend(ctx)
	if err != nil {
		return nil, err
	}
	if b.typeName != "local" {
		return r.pullRoot(ctx, b)
	}
	return r.readLocal(ctx, b, r.encryptionOfRoot())
}

// A backend is a place that holds a state.
type backend struct {
	typeName  string
	arguments map[string]any // as from encoding/json
	workspace string
}

func (b backend) String() string {
	return fmt.Sprintf("the workspace %q of the %s backend", cmp.Or(b.hostedName(), b.workspace), b.typeName)
}

// rootBackend prefers init's record to the backend block, since only the record
// has what -backend-config added.
func (r *Reader) rootBackend(ctx context.Context) (backend, error) {
	var record struct {
		Backend *struct {
			Type   string         `json:"type"`
			Config map[string]any `json:"config"`
		} `json:"backend"`
	}
	path := filepath.Join(discover.Config{Dir: r.root.Folder, Environ: r.environ}.DataDir(), "terraform.tfstate")
	data, err := r.readFile(ctx, path)
	if err == nil && len(data) > 0 {
		err = unmarshal(data, &record)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return backend{}, fmt.Errorf("the record of the backend in %s cannot be read: %w", path, err)
	}

	block, recorded := r.root.Backend, record.Backend
	initialised := recorded != nil && recorded.Type != ""
	b := backend{typeName: "local", workspace: r.root.Workspace}
	if block != nil {
		b.typeName = block.Type
	}
	switch {
	case initialised && (block == nil || block.Type != recorded.Type):
		err = fmt.Errorf("the configuration no longer has the %s backend that it was initialised with: %s", recorded.Type, initAdvice)
	case initialised:
		b.arguments = recorded.Config
	case block == nil || block.Type == "state_store": // The record of a store has another form.
	case block.Type == "local":
		b.arguments, err = r.localArguments(block)
	default:
		err = fmt.Errorf("the %s backend is not initialised: %s, or give -state a file", block.Type, initAdvice)
	}
	return b, err
}

func (r *Reader) localArguments(block *config.Backend) (map[string]any, error) {
	values := map[string]cty.Value{}
	for name, attr := range block.Arguments {
		v, diags := r.root.Constant(attr.Expr)
		if diags.HasErrors() {
			return nil, fmt.Errorf("the local backend's %s is invalid: %w", name, diags)
		}
		values[name] = v
	}
	return plainArguments(cty.ObjectVal(values))
}

// readLocal reads what the local backend has. A file that is missing is no state.
func (r *Reader) readLocal(ctx context.Context, b backend, keys *encryption) (*State, error) {
	for name, value := range b.arguments {
		if _, isText := value.(string); name != "path" && name != "workspace_dir" || !isText && value != nil {
			return nil, fmt.Errorf("the local backend's argument %q is invalid: it takes only the strings path and workspace_dir", name)
		}
	}
	if b.workspace == ".." || url.PathEscape(b.workspace) != b.workspace {
		return nil, fmt.Errorf("the name %q is not valid for a workspace", b.workspace)
	}
	path, _ := b.arguments["path"].(string)
	path = cmp.Or(path, "terraform.tfstate")
	if b.workspace != defaultWorkspace && b.workspace != "" {
		dir, _ := b.arguments["workspace_dir"].(string)
		path = filepath.Join(cmp.Or(dir, "terraform.tfstate.d"), b.workspace, "terraform.tfstate")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.root.Folder, path)
	}
	s, err := r.readStateFile(ctx, path, keys)
	if errors.Is(err, fs.ErrNotExist) {
		return parse(nil, "the file "+path)
	}
	return s, err
}

// Package backend fetches the state of the root module, and those that
// terraform_remote_state names, with the user's terraform or tofu if need be. It
// never writes, locks or copies any.
//
// Its diagnostics have no subject, and hold no value from a state.
package backend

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

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/tfenv"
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

	states sync.Map // from a description of a state to a func() (*state.State, error)
	keys   sync.Map // from the address of a remote state to its latest description
}

// NewReader reads nothing yet.
func NewReader(c Config) *Reader {
	return &Reader{root: c.Root, environ: c.Environ, file: c.File, privateDir: c.PrivateDir, maxSize: 256 << 20, timeout: 5 * time.Minute}
}

// Root returns the root module's state. Where there is none, it is empty.
func (r *Reader) Root(ctx context.Context) (*state.State, hcl.Diagnostics) {
	s, err := r.once(ctx, "", func(ctx context.Context) (*state.State, error) {
		s, err := r.readRoot(ctx)
		if err != nil {
			return nil, err
		}
		return s.Moved(r.root)
	})
	if err != nil {
		return nil, failure("Cannot read the state", err)
	}
	return s, nil
}

func (r *Reader) once(ctx context.Context, key string, read func(context.Context) (*state.State, error)) (*state.State, error) {
	load, _ := r.states.LoadOrStore(key, sync.OnceValues(func() (*state.State, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("timed out after %v", r.timeout))
		defer cancel()
		return read(ctx)
	}))
	return load.(func() (*state.State, error))()
}

// failure makes a sentence of an error that starts with a plain word.
func failure(summary string, err error) hcl.Diagnostics {
	text := strings.TrimSuffix(err.Error(), ".") + "."
	return diag.Errorf(nil, summary, "%s%s", strings.ToUpper(text[:1]), text[1:])
}

func (r *Reader) getenv(name string) string { return tfenv.Get(r.environ, name) }

func (r *Reader) readRoot(ctx context.Context) (*state.State, error) {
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
	path, err := r.root.StatePath()
	if err != nil {
		return nil, err
	}
	if path != "" { // It holds for every workspace.
		b.arguments, b.workspace = map[string]any{"path": path}, defaultWorkspace
	}
	return r.readLocal(ctx, b, r.encryptionOfRoot())
}

// A location is a workspace of a backend, which holds one state.
type location struct {
	typeName  string
	arguments map[string]any // as from encoding/json
	workspace string
}

func (b location) String() string {
	return fmt.Sprintf("the workspace %q of the %s backend", cmp.Or(b.hostedName(), b.workspace), b.typeName)
}

// readLocal reads what the local backend has. A file that is missing is no state.
func (r *Reader) readLocal(ctx context.Context, b location, keys *encryption) (*state.State, error) {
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
		return state.Parse(nil, "the file "+path, nil)
	}
	return s, err
}

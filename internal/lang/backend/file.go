package backend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tflease/tflease/internal/lang/state"
)

// readStateFile has tofu decrypt the file if need be. keys may be nil.
func (r *Reader) readStateFile(ctx context.Context, path string, keys *encryption) (s *state.State, err error) {
	origin := "the file " + path
	data, err := r.readFile(ctx, path)
	if err == nil {
		s, err = state.Parse(data, origin, r.root.Changes)
	}
	switch {
	case err == nil:
		return s, nil
	case !errors.Is(err, state.ErrEncrypted):
		return nil, fmt.Errorf("%s cannot be read: %w", origin, err)
	case keys == nil:
		return nil, fmt.Errorf("%s is encrypted, and neither an encryption block nor TF_ENCRYPTION gives a method for it", origin)
	}
	// The links are resolved first, so that ".." means what it did when the file was read.
	path, err = filepath.EvalSymlinks(path)
	if err == nil && !filepath.IsAbs(path) {
		var cwd string
		cwd, err = filepath.EvalSymlinks(r.root.Cwd)
		path = filepath.Join(cwd, path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be decrypted: %w", origin, err)
	}
	return r.pullPrivately(ctx, location{"local", map[string]any{"path": path}, defaultWorkspace}, keys, origin)
}

// readFile returns a file's text, which may come from a pipe.
func (r *Reader) readFile(ctx context.Context, path string) (data []byte, err error) {
	defer func() {
		if ctx.Err() != nil {
			// The end of ctx closes the file, which fails or cuts short whichever step was next.
			data, err = nil, context.Cause(ctx)
		} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // The caller names the file.
		}
	}()
	file, err := open(ctx, path)
	if err != nil {
		return nil, err
	}
	closeFile := sync.OnceFunc(func() { _ = file.Close() }) // It is only read from.
	defer closeFile()
	defer context.AfterFunc(ctx, closeFile)()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > r.maxSize {
		return nil, r.errTooLarge()
	}
	if info.Mode()&fs.ModeNamedPipe != 0 {
		if err := awaitWriter(file); err != nil {
			return nil, err
		}
	}
	// What PowerShell redirects to a file is UTF-16, with a byte-order mark.
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	buffer := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	n, err := buffer.ReadFrom(io.LimitReader(text, r.maxSize+1))
	if n > r.maxSize {
		return nil, r.errTooLarge()
	}
	return buffer.Bytes(), err
}

func (r *Reader) errTooLarge() error {
	return fmt.Errorf("it is over the limit of %d MiB", r.maxSize>>20)
}

package provider

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// launch has the guardian start the plugin, or attach to it, and waits for that.
// Stop undoes whatever part of it succeeded.
func (p *Provider) launch(ctx context.Context, how guardian.Launch) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	how.Limits = p.opts.Limits
	p.plugin, err = guardian.StartPlugin(how, p.startOutput())
	if err != nil {
		return err
	}
	endpoint, err := p.plugin.Ready(ctx)
	if err != nil {
		return err
	}
	p.client, err = wire.Dial(endpoint, p.opts.Dial, grpc.WithUnaryInterceptor(p.interceptCall), grpc.WithStreamInterceptor(p.interceptStream))
	if err == nil && p.attached {
		err = p.client.Ping(ctx) // No handshake has shown that it is there.
	}
	return err
}

// spec checks what can be known without running anything, since the system
// reports most of these mistakes alike.
func (p *Provider) spec(path string) (spec proc.Spec, err error) {
	spec.Path, err = filepath.Abs(path)
	if err != nil {
		return spec, err
	}
	self, _ := os.Executable() // If that is not known, the path is an ordinary one.
	spec.Self = spec.Path == self
	switch info, err := os.Stat(spec.Path); {
	case spec.Replaced():
	case path == "" || errors.Is(err, fs.ErrNotExist):
		return spec, errors.New("the file does not exist")
	case err != nil:
		return spec, err
	case info.IsDir():
		return spec, errors.New("it is a directory, not a plugin binary")
	case runtime.GOOS != "windows" && info.Mode()&0o111 == 0:
		return spec, errors.New("the file is not executable")
	}
	spec.Dir, err = filepath.Abs(p.opts.Dir)
	if err != nil {
		return spec, err
	}
	if info, err := os.Stat(spec.Dir); err != nil {
		return spec, fmt.Errorf("its working directory: %w", err)
	} else if !info.IsDir() {
		return spec, fmt.Errorf("its working directory %s is not a directory", spec.Dir)
	}
	// Of two entries with one name, the later counts.
	spec.Env = slices.Concat(logEnv(p.life, p.opts.Logger, p.name), os.Environ(), p.opts.Env)
	spec.Env = slices.DeleteFunc(spec.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		// A host that is itself a plugin may have been told to multiplex, or
		// to share its socket with a group.
		return strings.EqualFold(name, "TF_LOG_SDK_PROTO_DATA_DIR") || name == "PLUGIN_MULTIPLEX_GRPC" || name == plugin.EnvUnixSocketGroup
	})
	return spec, nil
}

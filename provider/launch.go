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
	var log func(string)
	if p.opts.logger != nil {
		p.logs = newLogQueue(p.life, p.opts.logger.With("provider", p.name))
		log = p.logs.add
	}
	how.Fresh, how.Limits = p.opts.freshProcess, p.opts.limits()
	if p.plugin, err = guardian.StartPlugin(how, log); err != nil {
		return err
	}
	endpoint, err := p.plugin.Ready(ctx)
	if err != nil {
		return err
	}
	p.client, err = wire.Dial(endpoint, p.opts.dial, grpc.WithUnaryInterceptor(newDiverter(p, endpoint.Version).intercept))
	return err
}

// spec checks what can be known without running anything, since the system
// reports most of these mistakes alike.
func (p *Provider) spec(path string) (spec proc.Spec, err error) {
	if spec.Path, err = filepath.Abs(path); err != nil {
		return spec, err
	}
	switch info, err := os.Stat(spec.Path); {
	case path == "" || errors.Is(err, fs.ErrNotExist):
		return spec, errors.New("the file does not exist")
	case err != nil:
		return spec, err
	case info.IsDir():
		return spec, errors.New("it is a directory, not a plugin binary")
	case runtime.GOOS != "windows" && info.Mode()&0o111 == 0:
		return spec, errors.New("the file is not executable")
	}
	if spec.Dir, err = filepath.Abs(p.opts.dir); err != nil {
		return spec, err
	}
	if info, err := os.Stat(spec.Dir); err != nil {
		return spec, fmt.Errorf("its working directory: %w", err)
	} else if !info.IsDir() {
		return spec, fmt.Errorf("its working directory %s is not a directory", spec.Dir)
	}
	// Of two entries with one name, the later counts.
	spec.Env = slices.Concat(logEnv(p.life, p.opts.logger, p.name), os.Environ(), p.opts.env)
	spec.Env = slices.DeleteFunc(spec.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		// A host that is itself a plugin may have been told to multiplex, or
		// to share its socket with a group.
		return strings.EqualFold(name, "TF_LOG_SDK_PROTO_DATA_DIR") || name == "PLUGIN_MULTIPLEX_GRPC" || name == plugin.EnvUnixSocketGroup
	})
	return spec, nil
}

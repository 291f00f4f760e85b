package provider

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// launch starts the process and connects to it. Stop undoes whatever part of
// that succeeded.
func (p *Provider) launch(ctx context.Context, path string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	spec, err := p.spec(path)
	if err != nil {
		return err
	}
	var log func(string)
	if p.opts.logger != nil {
		p.logs = newLogQueue(p.life, p.opts.logger.With("provider", p.name))
		log = p.logs.add
	}
	if p.plugin, err = guardian.NewPlugin(log); err != nil {
		return err
	}
	go wire.Warm() // while the plugin starts
	endpoint, err := handshake(ctx, p.plugin, spec)
	if err != nil {
		return err
	}
	if p.client, err = wire.Dial(endpoint, p.opts.dial); err != nil {
		return err
	}
	p.plugin.Connected(endpoint, guardian.Limits{
		Close:    p.opts.closeTimeout,
		Shutdown: p.opts.shutdownTimeout,
		Exit:     exitGrace(p.opts.stopTimeout),
	})
	go p.client.Prints(p.life, p.logs.addPrinted)
	return nil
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

// handshake has go-plugin agree on a protocol and on certificates. Its client
// is then dropped: it waits without a bound, both to connect and to kill.
func handshake(ctx context.Context, process *guardian.Plugin, spec proc.Spec) (wire.Endpoint, error) {
	cert, key, err := newClientCertificate()
	if err != nil {
		return wire.Endpoint{}, err
	}
	spec.Env = append(spec.Env, "PLUGIN_CLIENT_CERT="+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))

	g := &greeter{over: make(chan struct{})}
	defer close(g.over)
	config := &plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			MagicCookieKey:   "TF_PLUGIN_MAGIC_COOKIE",
			MagicCookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		},
		VersionedPlugins: map[int]plugin.PluginSet{5: {}, 6: {}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		TLSConfig:        &tls.Config{}, // It gets the plugin's certificate.
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: process.SocketDir},
		RunnerFunc: func(_ hclog.Logger, cmd *exec.Cmd, socketDir string) (_ runner.Runner, err error) {
			spec.Env = append(spec.Env, cmd.Env...)
			spec.Marker = plugin.EnvUnixSocketDir + "=" + socketDir
			process.Start(spec)
			g.line, err = awaitGreeting(ctx, process)
			return g, err
		},
	}
	client := plugin.NewClient(config)
	addr, err := client.Start()
	if err != nil && g.line != "" {
		return wire.Endpoint{}, fmt.Errorf("it does not speak plugin protocol 5 or 6 over gRPC: %w", err)
	} else if err != nil {
		return wire.Endpoint{}, err
	}
	if config.TLSConfig.RootCAs == nil {
		return wire.Endpoint{}, errors.New("it offered no certificate for mutual TLS")
	}

	endpoint := wire.Endpoint{
		Network: addr.Network(), Address: addr.String(),
		Version: client.NegotiatedVersion(), ClientCert: cert, ClientKey: key,
	}
	const certField = 5
	endpoint.ServerCert, err = base64.RawStdEncoding.DecodeString(strings.Split(g.line, "|")[certField])
	return endpoint, err
}

func awaitGreeting(ctx context.Context, process *guardian.Plugin) (string, error) {
	var line string
	select {
	case line = <-process.Greeting():
	case <-ctx.Done():
		return "", fmt.Errorf("it sent no plugin handshake: %w", context.Cause(ctx))
	case <-process.Done():
		if len(process.Greeting()) == 0 {
			return "", exitedEarly(process)
		}
		line = <-process.Greeting()
	}
	if line = strings.TrimSpace(line); strings.Count(line, "|") < 3 {
		return "", fmt.Errorf("it is not a provider plugin: in place of a handshake it printed %.200q", line)
	}
	return line, nil
}

func exitedEarly(process *guardian.Plugin) error {
	switch exit, err := process.Exit(); {
	case err != nil:
		return err
	case exit.LastWords != "":
		return fmt.Errorf("it ended before the plugin handshake (%s), saying:\n\n%s", exit.Status, strings.TrimSuffix(exit.LastWords, "."))
	default:
		return fmt.Errorf("it ended before the plugin handshake (%s), so it may not be a provider plugin", exit.Status)
	}
}

// A greeter is a process as go-plugin sees it: one that prints the handshake
// line. The guardian looks after the real one.
type greeter struct {
	line string
	over chan struct{}
}

func (g *greeter) Stdout() io.ReadCloser      { return io.NopCloser(strings.NewReader(g.line)) }
func (g *greeter) Wait(context.Context) error { <-g.over; return nil }

func (*greeter) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*greeter) Start(context.Context) error     { return nil }
func (*greeter) Kill(context.Context) error      { return nil }
func (*greeter) Diagnose(context.Context) string { return "" }
func (*greeter) Name() string                    { return "provider" }
func (*greeter) ID() string                      { return "" }

func (*greeter) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*greeter) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

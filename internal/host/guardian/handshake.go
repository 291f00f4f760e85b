package guardian

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// handshake has go-plugin agree on a protocol and on certificates. Its client
// is then dropped: it waits without a bound, both to connect and to kill.
// start must run the plugin, and return the first line that it prints.
func handshake(launch Launch, start func(proc.Spec) (line string, err error)) (wire.Endpoint, error) {
	spec := launch.Spec
	cert, key, err := newClientCertificate()
	if err != nil {
		return wire.Endpoint{}, err
	}
	spec.Env = append(slices.Clip(spec.Env), "PLUGIN_CLIENT_CERT="+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))

	g := &standIn{over: make(chan struct{})}
	defer close(g.over)
	config := &plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			MagicCookieKey:   wire.CookieKey,
			MagicCookieValue: wire.CookieValue,
		},
		VersionedPlugins: map[int]plugin.PluginSet{5: {}, 6: {}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		TLSConfig:        &tls.Config{}, // It gets the plugin's certificate.
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: launch.SocketDir},
		RunnerFunc: func(_ hclog.Logger, cmd *exec.Cmd, socketDir string) (_ runner.Runner, err error) {
			spec.Env = append(spec.Env, cmd.Env...)
			spec.Marker = plugin.EnvUnixSocketDir + "=" + socketDir
			g.line, err = start(spec)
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

// awaitHandshake returns the first line that a plugin prints, if that looks
// like a handshake.
func awaitHandshake(ctx context.Context, process *proc.Process, firstLine <-chan string) (string, error) {
	var line string
	select {
	case line = <-firstLine:
	case <-ctx.Done():
		return "", ErrStopped
	case <-process.Done():
		if len(firstLine) == 0 {
			return "", exitedEarly(process.Exit())
		}
		line = <-firstLine
	}
	line = strings.TrimSpace(line)
	if strings.Count(line, "|") < 3 {
		return "", fmt.Errorf("it is not a provider plugin: in place of a handshake it printed %.200q", line)
	}
	return line, nil
}

func exitedEarly(exit proc.Exit) error {
	if exit.LastWords != "" {
		return fmt.Errorf("it ended before the plugin handshake (%s), saying:\n\n%s", exit.Status, strings.TrimSuffix(exit.LastWords, "."))
	}
	return fmt.Errorf("it ended before the plugin handshake (%s), so it may not be a provider plugin", exit.Status)
}

// whyNotStarted explains an error of [proc.Start], for a file that the host has
// seen to exist.
func whyNotStarted(err error) error {
	why := "it could not be run"
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		why = fmt.Sprintf("it is not a program that %s/%s can run", runtime.GOOS, runtime.GOARCH)
	case errors.Is(err, fs.ErrNotExist):
		why = "the interpreter or loader that it names is missing"
	case errors.Is(err, fs.ErrPermission):
		why = "it is not executable by this user, or on this file system"
	}
	return fmt.Errorf("%s: %w", why, err)
}

// A standIn is the runner that go-plugin is given in place of the real process,
// which package proc looks after. It only repeats the handshake line.
type standIn struct {
	line string
	over chan struct{}
}

func (g *standIn) Stdout() io.ReadCloser      { return io.NopCloser(strings.NewReader(g.line)) }
func (g *standIn) Wait(context.Context) error { <-g.over; return nil }

// Stderr is empty, and ends with the handshake. If it ended sooner, go-plugin
// could add to a WaitGroup while it waits for it.
func (g *standIn) Stderr() io.ReadCloser    { return io.NopCloser(g) }
func (g *standIn) Read([]byte) (int, error) { <-g.over; return 0, io.EOF }

func (*standIn) Start(context.Context) error     { return nil }
func (*standIn) Kill(context.Context) error      { return nil }
func (*standIn) Diagnose(context.Context) string { return "" }
func (*standIn) Name() string                    { return "provider" }
func (*standIn) ID() string                      { return "" }

func (*standIn) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*standIn) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

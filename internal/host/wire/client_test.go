package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// tomorrows returns a certificate as it looks once the clock has been set back.
func tomorrows() (cert []byte, key ed25519.PrivateKey) {
	key = ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().AddDate(0, 0, 1), NotAfter: time.Now().AddDate(30, 0, 0)}
	return must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)), key
}

func TestDialTrustsOneCertificateAtAnyTime(t *testing.T) {
	cert, key := tomorrows()
	other, _ := tomorrows()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key})))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	// The server has no services, so "unimplemented" is its answer.
	for want, pinned := range map[codes.Code][]byte{codes.Unimplemented: cert, codes.Unavailable: other} {
		client := must(Dial(Endpoint{
			Network: "tcp", Address: listener.Addr().String(),
			ServerCert: pinned, ClientCert: cert, ClientKey: must(x509.MarshalPKCS8PrivateKey(key)),
		}, new(net.Dialer).DialContext))
		if err := client.Call(t.Context(), Close, &Empty{}, &Empty{}); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
		must(0, client.Conn.Close())
	}
}

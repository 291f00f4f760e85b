// Command bare is the least that a client must do to put many KV secrets in a
// file: ten goroutines read them with net/http.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
)

const parallelism = 10

func main() {
	count := flag.Int("count", 1, "how many secrets to read")
	out := flag.String("out", "", "the `file` to write")
	flag.Parse()
	if err := run(*count, *out); err != nil {
		log.Fatal(err)
	}
}

func run(count int, out string) error {
	transport := &http.Transport{MaxIdleConnsPerHost: parallelism}
	if path := os.Getenv("VAULT_CACERT"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	client := &http.Client{Transport: transport}
	values := make([]string, count)
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() (err error) {
			values[i], err = read(client, fmt.Sprintf("%s/v1/secret/data/s%d", os.Getenv("VAULT_ADDR"), i))
			return err
		})
	}
	return errors.Join(group.Wait(), os.WriteFile(out, []byte(strings.Join(values, "\n")), 0o600))
}

func read(client *http.Client, url string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Vault-Token", os.Getenv("VAULT_TOKEN"))
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	var reply struct {
		Data struct{ Data struct{ Value string } }
	}
	err = errors.Join(err, response.Body.Close(), json.Unmarshal(body, &reply))
	return reply.Data.Data.Value, err
}

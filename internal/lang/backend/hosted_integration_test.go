//go:build integration

package backend

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
)

// serveHosted plays the API behind the remote backend and the cloud block, for the host localhost.
// It has the workspaces app-prod and app-prod2, until deleted is set.
func serveHosted(t *testing.T, deleted *atomic.Bool) (cliConfig string) {
	workspace := func(name string) string {
		return fmt.Sprintf(`{"type": "workspaces", "id": "ws-%s", "attributes": {"name": %[1]q, "terraform-version": "latest", "execution-mode": "local"}}`, name)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("TFP-API-Version", "2.5")
		var body string
		switch dir, last := path.Split(r.URL.Path); {
		case r.Method != http.MethodGet:
			t.Errorf("reading took %s %s", r.Method, r.URL.Path)
			w.WriteHeader(http.StatusBadRequest)
		case last == "ping":
		case last == "entitlement-set":
			body = `{"data": {"type": "entitlement-sets", "id": "org-a", "attributes": {"operations": false}}}`
		case last == "workspaces" && deleted.Load():
			body = `{"data": []}`
		case last == "workspaces":
			body = `{"data": [` + workspace("app-prod") + "," + workspace("app-prod2") + `]}`
		case strings.HasSuffix(dir, "/workspaces/") && (last == "app-prod" || last == "app-prod2") && !deleted.Load():
			body = `{"data": ` + workspace(last) + `}`
		case last == "current-state-version":
			body = fmt.Sprintf(`{"data": {"type": "state-versions", "id": "sv-a", "attributes": {"hosted-state-download-url": "http://%s/states/%s"}}}`,
				r.Host, strings.TrimPrefix(path.Base(dir), "ws-"))
		case dir == "/states/":
			body = strings.Replace(stateWith(last), `"mode"`, `"provider": "provider[\"terraform.io/builtin/terraform\"]", "mode"`, 1)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("host \"localhost\" {\n services = { \"tfe.v2\" = %q, \"tfe.v2.1\" = %[1]q }\n}\n", server.URL+"/api/v2/")
}

func TestIntegrationRemoteBackend(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool string) {
		const arguments = "hostname = \"localhost\"\norganization = \"a\"\ntoken = \"" + secret + "\"\n"
		var deleted atomic.Bool
		f := realFolder(t, "terraform {\n backend \"remote\" {\n"+arguments+"workspaces { name = \"app-prod\" }\n}\n}\n")
		f.environ = append(f.environ, "TF_CLI_CONFIG_FILE="+f.write("cli.tfrc", serveHosted(t, &deleted)))
		f.run(tool, "init", "-input=false", "-plugin-dir=.")
		f.has("app-prod")

		source := func(workspaces string) string {
			return "backend = \"remote\"\nconfig = {\n" + arguments + "workspaces = { " + workspaces + " }\n}\n"
		}
		f.remoteHas(source(`name = "app-prod2"`), "app-prod2")
		f.remoteHas(source(`prefix = "app-"`)+`workspace = "prod"`, "app-prod")
		f.remoteRefuses(source(`name = "app-prod3"`), `"app-prod3"`, "does not exist")

		deleted.Store(true)
		f.refuses(`"app-prod"`, "does not exist")
	})
}

func TestIntegrationRemoteBackendChanged(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool string) {
		block := func(name string) string {
			return "terraform {\n backend \"remote\" {\n hostname = \"localhost\"\n workspaces { name = \"" + name + "\" }\n}\n}\n"
		}
		f := realFolder(t, block("app-prod"))
		f.environ = append(f.environ, "TF_CLI_CONFIG_FILE="+f.write("cli.tfrc", serveHosted(t, new(atomic.Bool))))
		f.run(tool, "init", "-input=false", "-plugin-dir=.", "-backend-config=organization=a", "-backend-config=token="+secret)
		f.has("app-prod")
		f.write("main.tf", block("app-prod2"))
		f.refuses("not those that it was initialised with")
	})
}

func TestIntegrationCloudBlock(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool string) {
		for _, workspaces := range []string{"", `workspaces { name = "app-prod" }`} {
			var deleted atomic.Bool
			f := realFolder(t, "terraform {\n cloud {\n hostname = \"localhost\"\n token = \""+secret+"\"\n"+workspaces+"\n}\n}\n")
			f.environ = append(f.environ, "TF_CLI_CONFIG_FILE="+f.write("cli.tfrc", serveHosted(t, &deleted)), "TF_CLOUD_ORGANIZATION=a")
			if workspaces == "" {
				f.environ = append(f.environ, "TF_WORKSPACE=app-prod")
			}
			f.run(tool, "init", "-input=false", "-plugin-dir=.")
			f.has("app-prod")
			deleted.Store(true)
			f.refuses(`"app-prod"`) // The server fails the test if it is asked to create it.
		}
	})
}

package funcs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/crypto/ssh"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// The transcript holds expressions, each after "> ", and what `tofu console`
// prints for them, or "error". To add one, write its line and run
//
//	go test -tags integration ./internal/lang/funcs -update
const (
	transcriptPath = "testdata/console.txt"
	failed         = "error"
)

type row struct{ heading, expr, want string }

func readTranscript(t *testing.T) []row {
	t.Helper()
	text, err := os.ReadFile(transcriptPath)
	must(t, err)
	var rows []row
	heading := ""
	for line := range strings.Lines(string(text)) {
		if expr, ok := strings.CutPrefix(line, "> "); ok {
			rows = append(rows, row{heading: heading, expr: strings.TrimSpace(expr)})
			heading = ""
		} else if strings.HasPrefix(line, "# ") {
			heading += line
		} else {
			rows[len(rows)-1].want += line
		}
	}
	for i := range rows {
		rows[i].want = strings.TrimSuffix(rows[i].want, "\n")
	}
	return rows
}

func TestTranscript(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: fixture(t)}.Table()}
	for _, r := range readTranscript(t) {
		agree(t, ctx, r.expr, r.want)
	}
}

// agree checks that our result, written as the console would write it, is want.
func agree(t *testing.T, ctx *hcl.EvalContext, expr, want string) {
	t.Helper()
	val, diags := parse(t, expr).Value(ctx)
	got := failed
	if !diags.HasErrors() {
		got = show(val, "")
	}
	if got != want {
		t.Errorf("%s\ngot  %s\nwant %s\n%v", expr, got, want, diags.Errs())
	}
}

func TestTranscriptCoversEveryFunction(t *testing.T) {
	t.Parallel()
	covered := map[string]bool{}
	for _, r := range readTranscript(t) {
		for _, call := range calls(parse(t, r.expr)) {
			covered[call.Name] = covered[call.Name] || r.want != failed
		}
	}
	docs, err := os.ReadFile("../../../docs/functions.md")
	must(t, err)
	table := Library{Dir: "."}.Table()
	for name := range table {
		if strings.HasPrefix(name, corePrefix) {
			continue
		}
		if !covered[name] {
			t.Errorf("%s has no call of %s that succeeds", transcriptPath, name)
		}
		if !strings.Contains(string(docs), " `"+name+"` ") {
			t.Errorf("docs/functions.md does not list %s", name)
		}
		if table[corePrefix+name] != table[name] {
			t.Errorf("%s%s is not %[2]s", corePrefix, name)
		}
	}
}

// fixture makes the files that the transcript reads.
func fixture(t *testing.T) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	ciphertext, err := rsa.EncryptPKCS1v15(rand.Reader, &key.PublicKey, []byte("message")) //nolint:staticcheck // What rsadecrypt takes.
	must(t, err)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	openssh, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)

	dir := filepath.Join(t.TempDir(), "é [x]", "files") // wildcards in the base are only text
	writeFiles(t, dir, map[string]string{
		"hello.txt":      "héllo\n",
		"binary.bin":     "\xff\x00\xfe",
		"sub/a.txt":      "a",
		"sub/deep/b.md":  "b",
		"greeting.tftpl": "Hello, ${name}!\n%{ for n in items ~}\n- ${upper(n)}\n%{ endfor ~}\n",
		"value.tftpl":    "${value}",
		"outer.tftpl":    `[${templatefile("value.tftpl", { value = inner })}]`,
		"self.tftpl":     `${templatefile("self.tftpl", {})}`,
		"broken.tftpl":   "${",
		"rsa/ciphertext": base64.StdEncoding.EncodeToString(ciphertext),
		"rsa/pkcs1":      string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		"rsa/pkcs8":      string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8})),
		"rsa/openssh":    string(pem.EncodeToMemory(openssh)),
	})
	return dir
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// show writes a value as the console does, which tells types and marks apart.
func show(val cty.Value, indent string) string {
	ty := val.Type()
	switch {
	case val.HasMark(marks.Sensitive):
		return "(sensitive value)"
	case val.IsMarked():
		return "(ephemeral value)"
	case !val.IsKnown():
		return "(known after apply)"
	case val.IsNull() && ty.IsPrimitiveType():
		return "to" + ty.FriendlyName() + "(null)"
	case val.IsNull() && ty.IsCollectionType():
		kind, _, _ := strings.Cut(ty.FriendlyName(), " ")
		return "to" + kind + "(null) /* of " + ty.ElementType().FriendlyName() + " */"
	case val.IsNull():
		return "null"
	case ty == cty.Bool:
		return strconv.FormatBool(val.True())
	case ty == cty.Number:
		return val.AsBigFloat().Text('f', -1)
	case ty == cty.String && !strings.Contains(val.AsString(), "\n"):
		return strconv.Quote(val.AsString())
	case ty == cty.String && indent == "":
		return "<<EOT\n" + val.AsString() + "\nEOT"
	case ty == cty.String:
		return strings.ReplaceAll("<<-EOT\n"+val.AsString()+"\nEOT", "\n", "\n"+indent)
	}

	body, inner := "", indent+"  "
	for key, elem := range val.Elements() {
		if isSequence(ty) {
			body += "\n" + inner + show(elem, inner) + ","
		} else {
			body += "\n" + inner + show(key, inner) + " = " + show(elem, inner)
		}
	}
	if body != "" {
		body += "\n" + indent
	}
	form := "{%s}"
	switch {
	case ty.IsTupleType():
		form = "[%s]"
	case ty.IsListType():
		form = "tolist([%s])"
	case ty.IsSetType():
		form = "toset([%s])"
	case ty.IsMapType():
		form = "tomap({%s})"
	}
	return fmt.Sprintf(form, body)
}

func parse(t *testing.T, src string) hclsyntax.Expression {
	t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte(src), "test", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", src, diags)
	}
	return expr
}

func calls(expr hclsyntax.Expression) (found []*hclsyntax.FunctionCallExpr) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			found = append(found, call)
		}
		return nil
	})
	return found
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

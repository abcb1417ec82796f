//go:build release

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairshard/fairshard/integration/harness"
)

const module = "github.com/fairshard/fairshard"

// user runs commands outside the checkout, with a module cache that has never seen fairshard.
type user struct {
	t   *testing.T
	dir string
	env []string
}

func (u user) run(command ...string) string {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = u.dir, append(os.Environ(), u.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	harness.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func readmeProgram(t *testing.T, checkout string) string {
	t.Helper()
	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	harness.Must(t, err)
	_, rest, _ := strings.Cut(string(readme), "```go\n")
	program, _, _ := strings.Cut(rest, "```")
	return program
}

// zipProxy returns a module proxy that serves the checkout's HEAD as a zip.
func zipProxy(t *testing.T, checkout user, version string) string {
	t.Helper()
	proxy := t.TempDir()
	dir := filepath.Join(proxy, module, "@v")
	harness.Must(t, os.MkdirAll(dir, 0o750))
	checkout.run("git", "archive", "--format=zip", "--prefix="+module+"@"+version+"/", "--output="+filepath.Join(dir, version+".zip"), "HEAD", ":!integration")
	write(t, filepath.Join(dir, version+".mod"), checkout.run("git", "show", "HEAD:go.mod")+"\n")
	write(t, filepath.Join(dir, version+".info"), `{"Version":"`+version+`"}`)
	write(t, filepath.Join(dir, "list"), version+"\n")
	return "file://" + proxy
}

func TestAnotherModuleRunsTheReadmeProgramAndInstallsTheCommand(t *testing.T) {
	root, err := filepath.Abs("../..")
	harness.Must(t, err)
	checkout, cache := user{t: t, dir: root}, t.TempDir()
	proxies := "file://" + checkout.run("go", "env", "GOMODCACHE") + "/cache/download," + checkout.run("go", "env", "GOPROXY")
	addrs := harness.New(t, harness.Options{}).Addrs()

	for name, way := range map[string]struct {
		version string
		env     []string
	}{
		"git": {checkout.run("git", "rev-parse", "HEAD"), []string{
			"GOPROXY=" + proxies, "GOPRIVATE=" + module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + root + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		}},
		"zip": {"v0.1.0", []string{"GOPROXY=" + zipProxy(t, checkout, "v0.1.0") + "," + proxies, "GONOSUMDB=" + module}},
	} {
		t.Run(name, func(t *testing.T) {
			u := user{t: t, dir: t.TempDir()}
			u.env = append(slices.Clone(way.env), "GOMODCACHE="+cache, "GOFLAGS=-modcacherw", "GOBIN="+u.dir, "GOWORK=off", "REDIS_ADDRS="+strings.Join(addrs, ","))
			write(t, filepath.Join(u.dir, "main.go"), readmeProgram(t, root))
			u.run("go", "mod", "init", "example.com/hello")
			u.run("go", "get", module+"@"+way.version)
			u.run("go", "mod", "tidy")
			u.run("go", "build")
			if out := u.run("./hello"); out != "acme: welcome" {
				t.Errorf("the program printed %q", out)
			}
			linked := u.run("go", "version", "-m", "hello")
			for _, heavy := range []string{"cobra", "prometheus", "opentelemetry", "miniredis", "testcontainers"} {
				if strings.Contains(linked, heavy) {
					t.Errorf("the program links %s:\n%s", heavy, linked)
				}
			}

			u.run("go", "install", module+"/cmd/fairshard@"+way.version)
			if out := u.run("./fairshard", "--redis", "redis://"+addrs[0], "stats", "email", "--json"); !strings.Contains(out, `"waiting"`) {
				t.Errorf("the installed command printed %q", out)
			}
		})
	}
}

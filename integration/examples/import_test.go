package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fairshard/fairshard/integration/harness"
)

func TestImportCarriesOnAfterABadFileAndFinishesOnce(t *testing.T) {
	t.Parallel()
	const rows, bad = 20_000, 20
	binary, servers := build(t, "import"), harness.New(t, harness.Options{})
	path := filepath.Join(t.TempDir(), "contacts.csv")
	run := func(file []byte) *program {
		harness.Must(t, os.WriteFile(path, file, 0o600))
		return start(t, binary, servers, "", "-customer", "acme", "-id", "spring", path)
	}
	file, half := []byte("\ufeff\"email\",\"name\"\r\n"), 0
	for row := range rows {
		at := "@"
		if row%(rows/bad) == 0 {
			at = " at "
		}
		if file = fmt.Appendf(file, "user%d%sexample.com,\"User, %d\"\r\n", row, at, row); row == rows/2 {
			half = len(file)
		}
	}

	cutShort := run(append(file[:half:half], "user"...))
	if err := cutShort.Wait(); err == nil {
		t.Fatal("a file that is cut short was accepted")
	}
	cutShort.await(t, "wrong number of fields")

	for range 2 {
		whole := run(file)
		whole.await(t, fmt.Sprintf("%d of %d rows\nimported %d, rejected %d\n", rows, rows, rows-bad, bad))
		harness.Must(t, whole.Wait())
	}
	rdb := servers.Client(t)
	if saved, name := rdb.HLen(t.Context(), "contacts:acme").Val(), rdb.HGet(t.Context(), "contacts:acme", "user7@example.com").Val(); saved != rows-bad || name != "User, 7" {
		t.Errorf("%d contacts are saved, and the seventh is %q", saved, name)
	}
}

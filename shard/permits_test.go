package shard

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryCommandThatScriptsCallIsListedAsNeeded(t *testing.T) {
	calls := regexp.MustCompile(`\b(?:call|call_each|misfit)\('([A-Z]+)'`)
	found := 0
	err := fs.WalkDir(luaFiles, "lua", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := luaFiles.ReadFile(path)
		for _, call := range calls.FindAllStringSubmatch(string(text), -1) {
			found++
			if !slices.ContainsFunc(needed, func(use string) bool { return strings.Fields(use)[0] == call[1] }) {
				t.Errorf("%s calls %s: add it to needed in permits.go", path, call[1])
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d calls, and %v", found, err)
	}
}

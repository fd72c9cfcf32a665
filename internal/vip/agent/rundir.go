package agent

import (
	"os"
	"path/filepath"
)

// runDir names the agent's files.
type runDir string

func (d runDir) file(name string) string { return filepath.Join(string(d), name) }
func (d runDir) lastGood() string        { return d.file("last-good.json") }
func (d runDir) health() string          { return d.file("health") }
func (d runDir) states() string          { return d.file("states") }

// replace writes a file so that no reader sees part of it.
func replace(path, text string) error {
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

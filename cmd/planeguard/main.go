// Command planeguard is the operator and its installer.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	planeguard "github.com/planeguard/planeguard/internal/cli"
)

func main() {
	os.Exit(cli.Run(planeguard.NewCommand()))
}

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// usage is a command, or one of its flags.
type usage struct {
	// command begins with the program's name.
	command []string
	flag    string
}

func (u usage) String() string {
	return strings.TrimSpace("command " + strings.Join(u.command, " ") + " " + u.flag)
}

var (
	flagLine       = regexp.MustCompile(`(?m)^(?:  (-\w), |      )(--[\w-]+)`)
	commandSection = regexp.MustCompile(`(?m)^Available Commands:\n(  .*\n)+`)
	commandLine    = regexp.MustCompile(`(?m)^  (\S+)`)
)

func usagesOf(programs []string) (usages []usage, _ error) {
	for _, program := range programs {
		found, err := readHelp(program, nil)
		if err != nil {
			return nil, err
		}
		usages = append(usages, found...)
	}
	return usages, nil
}

// readHelp returns what the help of a command, and of those below it, lists.
func readHelp(program string, args []string) ([]usage, error) {
	command := slices.Concat([]string{filepath.Base(program)}, args)
	help, err := exec.Command(program, slices.Concat(args, []string{"--help"})...).Output()
	if err != nil {
		return nil, fmt.Errorf("%s --help: %w", strings.Join(command, " "), err)
	}
	usages := []usage{{command: command}}
	for _, match := range flagLine.FindAllSubmatch(help, -1) {
		for _, flag := range match[1:] {
			if len(flag) > 0 {
				usages = append(usages, usage{command, string(flag)})
			}
		}
	}
	for _, match := range commandLine.FindAllSubmatch(commandSection.Find(help), -1) {
		below, err := readHelp(program, slices.Concat(args, []string{string(match[1])}))
		if err != nil {
			return nil, err
		}
		usages = append(usages, below...)
	}
	return usages, nil
}

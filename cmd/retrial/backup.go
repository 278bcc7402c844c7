package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/retrial-ci/retrial/internal/server"
	"github.com/retrial-ci/retrial/internal/store"
)

type exportCommand struct {
	Storage storageFlags `embed:""`
	File    string       `arg:"" help:"The backup to write, or - for standard output."`
}

func (c exportCommand) Run(ctx context.Context) error {
	// A mistaken setting must not replace a good backup with an empty one.
	if err := server.Storage(c.Storage).Exists(); err != nil {
		return err
	}
	stores, err := server.Storage(c.Storage).Open(ctx, logFlags{}.logger())
	if err != nil {
		return err
	}
	defer stores.Close()
	if c.File == standardStream {
		return store.Export(ctx, stores.Store, stores.Logs, os.Stdout)
	}
	// An earlier backup of that name stays until this one is whole.
	file, err := os.CreateTemp(filepath.Dir(c.File), filepath.Base(c.File)+".")
	if err != nil {
		return err
	}
	if err := errors.Join(store.Export(ctx, stores.Store, stores.Logs, file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), c.File)
}

type importCommand struct {
	Storage storageFlags `embed:""`
	File    string       `arg:"" help:"The backup to read, or - for standard input."`
}

func (c importCommand) Run(ctx context.Context) error {
	input, err := openInput(c.File)
	if err != nil {
		return err
	}
	defer input.Close()
	stores, err := server.Storage(c.Storage).Open(ctx, logFlags{}.logger())
	if err != nil {
		return err
	}
	return errors.Join(store.Import(ctx, stores.Store, stores.Logs, input), stores.Close())
}

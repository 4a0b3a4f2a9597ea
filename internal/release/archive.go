package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// A member is a file in an archive.
type member struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// archive packs a target's binary and the documents, in a folder named as the archive is.
func (r release) archive(t target) error {
	folder := "churn_" + r.version + "_" + t.String()
	binary, err := os.ReadFile(t.binary())
	if err != nil {
		return err
	}
	members := []member{{path.Join(folder, filepath.Base(t.binary())), 0o755, binary}}
	for _, document := range r.documents {
		content, err := os.ReadFile(document)
		if err != nil {
			return err
		}
		members = append(members, member{path.Join(folder, document), 0o644, content})
	}
	write, extension := r.writeTarGz, ".tar.gz"
	if t.goos == "windows" {
		write, extension = r.writeZip, ".zip"
	}
	var packed bytes.Buffer
	if err := write(&packed, members); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dist, folder+extension), packed.Bytes(), 0o644)
}

func (r release) writeTarGz(w io.Writer, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		if err := archive.WriteHeader(&tar.Header{Name: m.name, Mode: int64(m.mode), Size: int64(len(m.content)), ModTime: r.time}); err != nil {
			return err
		}
		if _, err := archive.Write(m.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func (r release) writeZip(w io.Writer, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: r.time}
		header.SetMode(m.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

pandoc = find_program('pandoc', required: get_option('man'))

foreach page : ['fi_tern.7', 'tern-perf.1', 'tern-run.1', 'tern-stat.1']
  parts = page.split('.')
  if pandoc.found()
    custom_target(page, input: page + '.md', output: page,
      command: [pandoc, '--standalone', '--from=markdown-smart', '--to=man',
                '--metadata=title:' + parts[0].to_upper(), '--metadata=section:' + parts[1],
                '--metadata=footer:tern ' + meson.project_version(),
                '--output=@OUTPUT@', '@INPUT@'],
      install: true, install_dir: get_option('mandir') / 'man' + parts[1])
  else
    install_data(page + '.md', install_dir: doc_dir)
  endif
endforeach

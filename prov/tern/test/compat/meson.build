compat_speaker = executable('compat-speaker', 'speaker.c', dependencies: harness)
test('released wire', find_program('python3'), args: ['-B', files('replay.py'), compat_speaker],
     suite: 'compat', protocol: 'tap', timeout: 0, depends: tern_lib,
     env: {'FI_PROVIDER_PATH': tern_provider_dir})

function startWorker(code)
    % STARTWORKER Run a line of code in a new MATLAB or Octave, and don't wait for it.

    if exist('OCTAVE_VERSION', 'builtin')
        command = sprintf('"%s" --norc --no-history --quiet --eval', ...
                          fullfile(matlabroot, 'bin', 'octave-cli'));
        % Octave takes gpuferry.sum and gpuferry.cat for rivals of its own sum and cat.
        prelude = 'warning(''off'', ''Octave:shadowed-function'');';
    else
        command = sprintf('"%s" -batch', fullfile(matlabroot, 'bin', 'matlab'));
        prelude = '';
    end

    % Folders reach the worker through the environment, where they need no quoting.
    folders = {fileparts(mfilename('fullpath')), fileparts(fileparts(which('gpuferry.sum')))};
    setenv('WORKER_PATH', strjoin(folders, pathsep));
    system(sprintf('%s "%s addpath(getenv(''WORKER_PATH'')); %s" &', command, prelude, code));
end

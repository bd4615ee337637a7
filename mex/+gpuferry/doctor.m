function varargout = doctor(varargin)
    % DOCTOR Check the installation, the GPUs and the workers of the current pool.
    %   gpuferry.doctor prints what works, and what to do about what doesn't. It needs no
    %   working MEX file. It checks:
    %     - that the MEX file loads, and that host arrays and gpuArrays make a round trip
    %     - every route between this machine's GPUs, by running the gpuferry command
    %     - that each worker of the current pool can exchange arrays with this process
    %     - the real job: each worker exports a gpuArray, and this process sums them and
    %       checks the sum. It shows the route and speed for each worker.
    %   It starts no pool, selects no GPU, and leaves no export, even after Ctrl-C.
    %
    %   gpuferry.doctor('Report', FILE) also writes all that it prints to FILE, which you can
    %   attach to a bug report. An earlier file of that name is replaced.
    %
    %   HEALTHY = gpuferry.doctor(...) also returns true if it found no problem. Having no
    %   GPU, or no pool, is not one.
    %
    %   It reports a worker that is on another machine, has another GPUFERRY_SPACE or lacks the
    %   package, a GPU on which no gpuArray can be made, and a pool of threads. It names workers
    %   that share a GPU, and leaves GPUs in exclusive mode to the workers. If values are wrong,
    %   it looks for a GPUFERRY_ROUTES that gives right ones. Workers are numbered in the order of
    %   their answers, which need not be that of spmdIndex.
    %
    %   Example:
    %     parpool('local');
    %     gpuferry.doctor('Report', 'gpuferry-report.txt');
    %
    %   See also gpuferry.setup, gpuferry.devices.

    report = openReport(reportFile(varargin));
    closeAtExit = onCleanup(@() closeReport(report));

    files = gpuferry.internal.install.layout();
    say(report, sprintf('Package: %s\n%s', files.root, interpreter()));
    say(report, ['Settings: ' gpuferry.internal.install.settingsText()]);

    say(report, [newline 'This process']);
    pool = currentPool();
    client = gpuferry.internal.install.checkMember(~isempty(pool));
    healthy = show(report, client);

    say(report, [newline 'This machine']);
    healthy = show(report, checkMachine(files)) && healthy;

    say(report, [newline 'The pool']);
    for result = gpuferry.internal.install.checkPool(pool, client)
        healthy = show(report, result) && healthy;
    end

    if healthy
        say(report, [newline 'No problem was found.']);
    else
        say(report, [newline 'See the lines marked PROBLEM.']);
    end
    if ~isempty(report)
        confirmReport(report);
    end
    if nargout > 0
        varargout{1} = healthy;
    end
end

function file = reportFile(inputs)
    file = '';
    for k = 1:2:numel(inputs)
        if ~strcmpi(asLine(inputs{k}), 'Report')
            refuse('invalidArgument', 'input %d is no option. The only one is ''Report''', k);
        end
        if k == numel(inputs) || isempty(asLine(inputs{k + 1}))
            refuse('invalidArgument', '''Report'' takes the name of a file');
        end
        file = asLine(inputs{k + 1});
    end
end

function line = asLine(value)
    % '' for all but one line of text. A NUL would cut a file's name short.
    if isa(value, 'string') && isscalar(value)
        lines = cellstr(value);
        value = lines{1};
    end
    line = '';
    if ischar(value) && isrow(value) && all(value ~= 0)
        line = value;
    end
end

function refuse(status, template, varargin)
    error(['gpuferry:' status], ['gpuferry.doctor: ' template], varargin{:});
end

function report = openReport(file)
    report = [];
    if isempty(file)
        return
    end
    [stream, cause] = fopen(file, 'w', 'n', 'UTF-8');
    if stream < 0
        refuse('systemError', 'can''t write the report to %s: %s', file, cause);
    end
    report = struct('file', file, 'stream', stream);
end

function confirmReport(report)
    % Seeking writes out what is buffered, and unlike Octave's fclose it says if that failed.
    [~, failure] = ferror(report.stream);
    if failure ~= 0 || (ftell(report.stream) >= 0 && fseek(report.stream, 0, 'cof') ~= 0)
        refuse('systemError', 'can''t write all of %s. Is the disk full?', report.file);
    end
    fprintf('The report is in %s\n', report.file);
end

function closeReport(report)
    if ~isempty(report)
        fclose(report.stream);
    end
end

function say(report, text)
    % Line by line, so that a report shows how far a check got that never ended.
    fprintf('%s\n', text);
    if ~isempty(report)
        fprintf(report.stream, '%s\n', text);
    end
end

function healthy = show(report, result)
    indented = @(text) ['  ' strrep(strtrim(text), newline, [newline '  '])];
    if ~isempty(result.finding)
        say(report, indented(result.finding));
    end
    healthy = isempty(result.problem);
    if ~healthy
        say(report, indented(['PROBLEM: ' result.problem]));
    end
end

function text = interpreter()
    names = {'MATLAB', 'Octave'};
    text = sprintf('%s %s on %s', names{1 + (exist('OCTAVE_VERSION', 'builtin') > 0)}, ...
                   version, computer);
end

function pool = currentPool()
    try
        pool = gcp('nocreate');
    catch
        pool = []; % there is no Parallel Computing Toolbox
    end
end

function result = checkMachine(files)
    result = struct('finding', '', 'problem', '');
    if ~exist(files.command, 'file')
        result.problem = sprintf('the command %s is missing.', files.command);
        return
    end
    % A GPU in exclusive mode is rightly taken, by this process or by a worker.
    [status, result.finding] = gpuferry.internal.install.runOn('%s doctor --skip-taken', ...
                                                               files.command);
    if status == 126 % from the shell
        result.problem = ['the command may not be run. Run gpuferry.setup, and if that ' ...
                          'doesn''t help, move the package to a disk that allows programs.'];
    elseif status ~= 0
        result.problem = sprintf('"gpuferry doctor" ended with status %d.', status);
    end
end

function benchTree(side, rounds, onRealGpu)
    % BENCHTREE Export and import a struct of 100 square gpuArrays, and each of its fields in turn.

    [count, warmUp] = deal(100, 1 + 2 * onRealGpu);
    names = arrayfun(@(k) sprintf('layer%d', k), (1:count)', 'UniformOutput', false);
    [hosts, arrays, flats] = deal(cell(1, 2));
    for variant = 1:2
        hosts{variant} = arrayfun(@(k) benchValues(side, k, variant), (1:count)', ...
                                  'UniformOutput', false);
        arrays{variant} = cellfun(@(A) gpuArray(A), hosts{variant}, 'UniformOutput', false);
        flats{variant} = gpuArray([hosts{variant}{:}]);
    end

    ways = {'100 exports', 'one struct', 'one flat gpuArray', 'a struct on the host'};
    times = zeros(warmUp + rounds, 2, numel(ways));
    for round = 1:size(times, 1)
        variant = 1 + mod(round, 2);
        values = {arrays{variant}, {cell2struct(arrays{variant}, names)}, flats(variant), ...
                  {cell2struct(hosts{variant}, names)}};
        for way = 1:numel(ways)
            [times(round, :, way), results] = timeEach(values{way});
            if round <= 2 * onRealGpu || round >= size(times, 1) - onRealGpu
                expected = [hosts{variant}{:}];
                assert(isequal(joined(results), expected), '%s: a wrong result', ways{way});
            end
            results = []; %#ok<NASGU> back to the pool
        end
    end

    times = 1e3 * squeeze(median(times(warmUp + 1:end, :, :), 1));
    fprintf('100 arrays of %g KiB, median of %d, in milliseconds\n', side^2 / 256, rounds);
    fprintf('  %-22s %8s %8s\n', '', 'export', 'import');
    for way = 1:numel(ways)
        fprintf('  %-22s %8.3f %8.3f\n', ways{way}, times(:, way));
    end
    objects = 1e3 * median(arrayfun(@(~) mxgpu('timeObjects', count), 1:5));
    fprintf('  %-22s %8s %8.3f\n', 'the stand-in''s objects', '', objects);
    gains = [times(:, 1) ./ times(:, 2); sum(times(:, 1)) / sum(times(:, 2))];
    fprintf('The struct is %.1f times as fast to export, %.1f to import, and %.1f for both.\n', ...
            gains);
    fprintf('Less the stand-in''s objects, it is %.1f times as fast to import.\n', ...
            (times(2, 1) - objects) / (times(2, 2) - objects));
    fprintf('Target, 10 times to export: %s. For both: %s\n', ...
            verdict(gains(1) >= 10, onRealGpu), verdict(gains(3) >= 10, onRealGpu));
end

function [elapsed, results] = timeEach(values)
    [keys, results] = deal(cell(size(values)));
    started = tic;
    for k = 1:numel(values)
        keys{k} = gpuferry.exportArray(values{k});
    end
    exported = toc(started);
    for k = 1:numel(values)
        results{k} = gpuferry.importArray(keys{k}, 'Release', true);
    end
    elapsed = [exported, toc(started) - exported];
end

function A = joined(results)
    if isstruct(results{1})
        results = struct2cell(results{1});
    end
    for k = find(cellfun('isclass', results(:)', 'gpuArray'))
        results{k} = gather(results{k});
    end
    A = [results{:}];
end
